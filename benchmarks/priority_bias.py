"""Prints the bias of prioritized readers that draw only some of a buffer's steps.

Run it with `python -m benchmarks.priority_bias`.
"""

import collections
import contextlib
import itertools
import time
from collections.abc import Iterator

import numpy as np

from sluice_client import Reader, Writer

from . import harness
from .results import Results, report
from .tables import Column, Table

_BATCH_SIZE = 64
_STRIDE = 16
_STRIDED_ROWS = 64_000
_ROWS = 50_000
_NEWEST = 5000
_NEW_PRIORITIES = (1, 0.1, 0.01, 0.0001)
_STRETCH_ROWS = 64
_ROUNDS = 3
_SHARE_AXIS = "the favoured share"
_COLUMNS = (
    Column("share", digits=3, axis=_SHARE_AXIS),
    Column("exact share", digits=3, axis=_SHARE_AXIS),
    Column("weighted share", digits=3, axis=_SHARE_AXIS),
    Column("mean weight", digits=2),
    Column("variety", digits=2, axis="variety"),
    Column("batches/s", axis="batches/s"),
)

_Row = tuple[str, list[float]]  # A reader's name, and its value in each column.


def main() -> None:
    """In each case a tenth of the reader's steps is favoured, with higher priorities."""
    rounds_by_reader = collections.defaultdict(list)
    for _ in range(_ROUNDS):
        for name, figures in [*_strided(), *map(_newest, _NEW_PRIORITIES)]:
            rounds_by_reader[name].append(figures)
    rows = {name: np.transpose(rounds).tolist() for name, rounds in rounds_by_reader.items()}
    report("priority_bias", Results(tables=[Table("reader", _COLUMNS, rows)]))


def _strided() -> Iterator[_Row]:
    numbers = np.arange(_STRIDED_ROWS)
    is_start = numbers % _STRIDE == 0
    is_favoured = numbers < _STRIDED_ROWS // 10
    start_priorities = is_start * np.where(is_favoured, 0.1, 0.01)
    with (
        _server_with(np.where(is_start, start_priorities, 1)) as address,
        Reader(
            address,
            batch_size=_BATCH_SIZE,
            sequence_length=_STRIDE,
            stride=_STRIDE,
            episodes="across",
        ) as reader,
    ):
        yield "Strided, first 500 batches", _measure(reader, 500, start_priorities, is_favoured)
        yield "Strided, next 3,000", _measure(reader, 3000, start_priorities, is_favoured)
        with Reader(address, batch_size=256) as other:
            other.sample()
        figures = _measure(reader, 3000, start_priorities, is_favoured)
        yield "Strided, 3,000 after another reader's batch", figures


def _newest(new_priority: float) -> _Row:
    ages = np.arange(_ROWS)[::-1]
    is_new = ages < _NEWEST
    is_favoured = ages < _NEWEST // 10
    new_priorities = is_new * np.where(is_favoured, 9, 1) * new_priority
    with (
        _server_with(np.where(is_new, new_priorities, 1)) as address,
        Reader(address, batch_size=_BATCH_SIZE, newest=_NEWEST) as reader,
    ):
        figures = _measure(reader, 1500, new_priorities, is_favoured)
    return f"`newest`, new priorities of {new_priority}", figures


@contextlib.contextmanager
def _server_with(priorities: np.ndarray) -> Iterator[str]:
    """Yields the address of a server that has a numbered row for each priority."""
    replay = {
        "capacity_steps": len(priorities),
        "sequence_length": _STRIDE,
        "prioritized": True,
        "priority_exponent": 1,
    }
    with harness.server({"replay": replay}) as server:
        with Writer(server.address) as writer:
            writer.extend({"number": np.arange(len(priorities))}, priority=priorities)
        yield server.address


def _measure(
    reader: Reader, count: int, masses: np.ndarray, is_favoured: np.ndarray
) -> list[float]:
    """Compares `count` batches with independent draws of rows in proportion to `masses`."""
    began = time.monotonic()
    batches = list(itertools.islice(reader, count))
    rate = count / (time.monotonic() - began)
    sequences = np.array([batch.data["number"] for batch in batches])
    numbers = sequences.reshape(count, _BATCH_SIZE, -1)[:, :, 0]
    weights = np.array([batch.weight for batch in batches])
    probabilities = masses / masses.sum()
    independent = np.random.default_rng(0).choice(len(masses), numbers.shape, p=probabilities)
    return [
        is_favoured[numbers].mean(),
        probabilities[is_favoured].sum(),
        np.average(is_favoured[numbers], weights=weights),
        weights.mean(),
        _stretch_count(numbers) / _stretch_count(independent),
        rate,
    ]


def _stretch_count(batches: np.ndarray) -> int:
    return sum(len(set(numbers // _STRETCH_ROWS)) for numbers in batches)


if __name__ == "__main__":
    main()
