"""Does one kind of work on a Sluice server, as a peer's script does: `sluice_remote WORK ADDRESS`.

A transition is a sequence of two rows.
"""

import sys

import numpy as np

from sluice_client import Buffer, Reader, Writer

from . import buffer_work
from .buffer_work import BATCH_SIZE, STEP_SHAPES


def _uniform(address: str) -> None:
    with (
        Reader(address, batch_size=BATCH_SIZE, sequence_length=2) as reader,
        Buffer(address) as buffer,
    ):

        def report() -> dict[str, int]:
            return {"received_steps": buffer.stats()["total_rows"]}

        buffer_work.answer_with_counts(reader.sample, report=report)


def _sequences(address: str) -> None:
    batch_size = buffer_work.SEQUENCE_BATCH_SIZE
    length = buffer_work.SEQUENCE_LENGTH
    with Reader(address, batch_size=batch_size, sequence_length=length) as reader:
        buffer_work.answer_with_counts(reader.sample)


def _prioritized(address: str) -> None:
    rng = np.random.default_rng(0)
    with Reader(address, batch_size=BATCH_SIZE, sequence_length=2) as reader:

        def sample_and_update() -> None:
            reader.update_priorities(reader.sample().key, rng.random(BATCH_SIZE))

        buffer_work.answer_with_counts(sample_and_update)


def _adding(address: str) -> None:
    row = {name: rows[0] for name, rows in buffer_work.random_rows(STEP_SHAPES, 1).items()}
    with Writer(address) as writer:
        buffer_work.answer_with_counts(lambda: writer.add(row), writer.flush)


def _extending(address: str) -> None:
    rows = buffer_work.random_rows(STEP_SHAPES, buffer_work.STEPS_PER_WRITE)
    with Writer(address, flush_interval="auto") as writer:
        buffer_work.answer_with_counts(lambda: writer.extend(rows), writer.flush)


_WORK = {
    "uniform": _uniform,
    "sequences": _sequences,
    "prioritized": _prioritized,
    "adding": _adding,
    "extending": _extending,
}

if __name__ == "__main__":
    _WORK[sys.argv[1]](sys.argv[2])
