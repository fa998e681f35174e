"""Enters the campaign's namespaces, injects the faults, and prints a summary as JSON."""

import collections
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

from . import namespaces
from .scripts import Scripts
from .server_folder import ServerFolder
from .training import Training

_SUBJECTS = {"training": Training, "scripts": Scripts}

_SUBJECT = flags.DEFINE_enum("subject", "training", list(_SUBJECTS), "What meets the faults.")
_STORAGE = flags.DEFINE_enum("storage", "memory", ["memory", "disk"], "The server's storage.")
_KINDS = flags.DEFINE_list("kinds", None, "The kinds of fault. By default, all of the subject's.")
_FAULTS = flags.DEFINE_integer("faults", None, "How many to inject. By default, one of each kind.")
_SEED = flags.DEFINE_integer("seed", 0, "Seeds the faults and their moments.")
_OUTER_NETWORK = flags.DEFINE_string("outer_network", None, "Set on entering the namespaces.")


def _draw_faults(weights, count, generator):
    """Returns the names of `count` faults. Each kind comes once before any comes twice."""
    faults = generator.sample(list(weights), len(weights))
    faults += generator.choices(list(weights), list(weights.values()), k=count)
    return faults[:count]


def _run(subject, folder, generator):
    weights = {kind: subject.WEIGHTS[kind] for kind in _KINDS.value or subject.WEIGHTS}
    faults = _draw_faults(weights, _FAULTS.value or len(weights), generator)
    subject.start()
    subject.await_recovery()
    for number, fault in enumerate(faults, 1):
        time.sleep(generator.uniform(0, 1))
        print(f"{time.strftime('%X')} fault {number}: {fault}", file=sys.stderr, flush=True)
        getattr(subject, fault)()
        subject.await_recovery()
    summary = {"faults": dict(collections.Counter(faults)), **subject.finish()}
    return {**summary, "archive_files": folder.archive_file_count()}


def main(_):
    network = os.readlink("/proc/self/ns/net")
    if _OUTER_NETWORK.value is None:
        command = [sys.executable, "-m", __package__, *sys.argv[1:], f"--outer_network={network}"]
        os.execvp(namespaces.UNSHARE[0], namespaces.UNSHARE + command)
    # The campaign takes loopback down, which it may only do in a namespace of its own.
    assert network != _OUTER_NETWORK.value
    namespaces.set_loopback(up=True)
    generator = random.Random(_SEED.value)
    make_subject = _SUBJECTS[_SUBJECT.value]
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerFolder(Path(folder), generator) as server_folder,
        make_subject(Path(folder), server_folder, _STORAGE.value, generator) as subject,
    ):
        print(json.dumps(_run(subject, server_folder, generator)))


if __name__ == "__main__":
    app.run(main)
