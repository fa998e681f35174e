"""Runs a coverage-guided fuzzer on one parser. docs/contributing.md says how to install Atheris.

python -m tests.support.fuzz message --seconds=600
python -m tests.support.fuzz message --replay=build/fuzz/message/fault-…
"""

import argparse
import hashlib
import importlib
import logging
import os
import random
import resource
import sys
import tempfile
import traceback
from pathlib import Path

from .mutations import with_extreme_value

TARGETS = ("message", "journal", "index")

_INSTRUMENTED = ["sluice_client", "sluice_core", "replay_server"]
_MOST_INPUT_BYTES = 8192
_SHARE_OF_EXTREME_VALUES = 0.25
_HANG_SECONDS = 30
_MOST_MB_FOR_AN_INPUT = 1000
# Atheris leaks the result of each comparison of arrays, so the process grows by gigabytes.
_MOST_MEMORY_MB = 6000


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.fuzz")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--replay", type=Path, help="check this one input, without Atheris")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)  # Nearly every input is reported as damage.
    if flags.replay:
        with tempfile.TemporaryDirectory() as scratch:
            _import(flags.target).check(flags.replay.read_bytes(), Path(scratch))
    else:
        _fuzz(flags.target, flags.seconds, flags.output / flags.target)


def _import(target_name):
    return importlib.import_module(f"{__package__}.{target_name}")


def _fuzz(target_name, seconds, output):
    """Never returns, since libFuzzer ends the process."""
    try:
        import atheris
    except ImportError:
        sys.exit("Fuzzing needs Atheris. Install it with: .venv/bin/pip install atheris")
    with atheris.instrument_imports(include=_INSTRUMENTED):
        target = _import(target_name)
    os.fsync = lambda descriptor: None  # Waiting for the disk would take nearly all the time.
    corpus = output / "corpus"
    scratch = output / "scratch"
    for folder in (corpus, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    places_of_faults = set()

    def check(data):
        try:
            earlier_peak_mb = _peak_memory_mb()
            target.check(data, scratch)
            assert _peak_memory_mb() - earlier_peak_mb < _MOST_MB_FOR_AN_INPUT
        except Exception as error:  # The run goes on, so that one fault does not hide the others.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = (type(error), frame.filename, frame.lineno)
            if place not in places_of_faults:
                places_of_faults.add(place)
                _report_fault(data, output)

    def mutate(data, most_bytes, seed):
        rng = random.Random(seed)
        if rng.random() < _SHARE_OF_EXTREME_VALUES:
            return with_extreme_value(data, rng)[:most_bytes]
        return atheris.Mutate(data, most_bytes)

    options = [
        f"-max_total_time={seconds}",
        f"-max_len={_MOST_INPUT_BYTES}",
        f"-timeout={_HANG_SECONDS}",
        f"-rss_limit_mb={_MOST_MEMORY_MB}",
        f"-artifact_prefix={output}/fault-",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], *options, str(corpus)], check, custom_mutator=mutate)
    atheris.Fuzz()


def _peak_memory_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def _report_fault(data, output):
    path = output / f"fault-{hashlib.sha256(data).hexdigest()[:12]}"
    path.write_bytes(data)
    print(f"FAULT: the input is in {path}\n{traceback.format_exc()}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
