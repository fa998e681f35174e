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
from .training import Training

_SUBJECTS = {"training": Training, "scripts": Scripts}

_SUBJECT = flags.DEFINE_enum("subject", "training", list(_SUBJECTS), "What meets the faults.")
_FAULTS = flags.DEFINE_integer("faults", None, "How many to inject. By default, one of each kind.")
_SEED = flags.DEFINE_integer("seed", 0, "Seeds the faults and their moments.")
_OUTER_NETWORK = flags.DEFINE_string("outer_network", None, "Set on entering the namespaces.")


def _draw_faults(weights, count, generator):
    """Returns the names of `count` faults. Each kind comes once before any comes twice."""
    faults = generator.sample(list(weights), len(weights))
    faults += generator.choices(list(weights), list(weights.values()), k=count)
    return faults[:count]


def _run(subject, generator):
    faults = _draw_faults(subject.WEIGHTS, _FAULTS.value or len(subject.WEIGHTS), generator)
    subject.start()
    subject.await_recovery()
    for number, fault in enumerate(faults, 1):
        time.sleep(generator.uniform(0, 1))
        print(f"{time.strftime('%X')} fault {number}: {fault}", file=sys.stderr, flush=True)
        getattr(subject, fault)()
        subject.await_recovery()
    return {"faults": dict(collections.Counter(faults)), **subject.finish()}


def main(_):
    network = os.readlink("/proc/self/ns/net")
    if _OUTER_NETWORK.value is None:
        command = [sys.executable, "-m", __package__, *sys.argv[1:], f"--outer_network={network}"]
        os.execvp(namespaces.UNSHARE[0], namespaces.UNSHARE + command)
    # The campaign takes loopback down, which it may only do in a namespace of its own.
    assert network != _OUTER_NETWORK.value
    namespaces.set_loopback(up=True)
    generator = random.Random(_SEED.value)
    with (
        tempfile.TemporaryDirectory() as folder,
        _SUBJECTS[_SUBJECT.value](Path(folder), generator) as subject,
    ):
        print(json.dumps(_run(subject, generator)))


if __name__ == "__main__":
    app.run(main)
