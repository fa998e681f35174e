"""Prints how varied and how fresh a `Reader`'s batches are: `python -m benchmarks.variety`."""

import itertools

import numpy as np

from sluice_client import Reader, Writer

from . import harness
from .results import Results, report
from .tables import Column, Table

_STRETCH_ROWS = 64
_BATCH_SIZE = 64
_BATCHES = 100
_ROWS_BY_ROW_BYTES = {100: 1_000_000, 7_056: 100_000, 150_528: 20_000, 1_000_000: 5_000}
_MOST_BYTES_PER_EXTEND = 50_000_000
_FRESHNESS_TRIALS = 20
_VARIETY_COLUMNS = (
    Column("rows"),
    Column("stretches in a batch", digits=1, axis="different stretches in a batch of 64"),
    Column("with independent draws", digits=1, axis="different stretches in a batch of 64"),
    Column("ratio", digits=2),
)
_FRESHNESS_COLUMN = Column("batches until a new step shows", axis="batches until a new step shows")


def main() -> None:
    """Measures the variety at each size of row, and then the freshness."""
    variety = Table(
        "bytes in a row",
        _VARIETY_COLUMNS,
        {f"{size:,}": _variety(size, rows) for size, rows in _ROWS_BY_ROW_BYTES.items()},
    )
    freshness = Table(
        "reader", [_FRESHNESS_COLUMN], {"at full speed": [_batches_until_new_steps()]}
    )
    report("variety", Results(tables=[variety, freshness]))


def _variety(row_bytes: int, row_count: int) -> list[list[float]]:
    with harness.server({"replay": {"capacity_steps": row_count}}) as server:
        _write(server.address, range(row_count), row_bytes)
        with Reader(server.address, batch_size=_BATCH_SIZE) as reader:
            batches = [batch.data["number"] for batch in itertools.islice(reader, _BATCHES)]
    ours = _mean_stretches(np.array(batches))
    rng = np.random.default_rng(0)
    independent = _mean_stretches(rng.integers(row_count, size=(_BATCHES, _BATCH_SIZE)))
    return [[row_count], [ours], [independent], [ours / independent]]


def _mean_stretches(batches: np.ndarray) -> float:
    return float(np.mean([len(set(numbers // _STRETCH_ROWS)) for numbers in batches]))


def _batches_until_new_steps() -> list[float]:
    """In each trial, a tenth of the buffer is replaced just after a new reader's first batch."""
    capacity = 100_000
    counts: list[float] = []
    with harness.server({"replay": {"capacity_steps": capacity}}) as server:
        written = range(capacity)
        _write(server.address, written)
        for _ in range(_FRESHNESS_TRIALS):
            written = range(written.stop, written.stop + capacity // 10)
            with Reader(server.address, batch_size=32) as reader:
                reader.sample()
                _write(server.address, written)
                is_old = (batch.data["number"].max() < written.start for batch in reader)
                counts.append(1 + sum(itertools.takewhile(bool, is_old)))
    return counts


def _write(address: str, numbers: range, row_bytes: int = 100) -> None:
    """Writes a row of zeros with each number. They take little room on the server."""
    rows_per_extend = _MOST_BYTES_PER_EXTEND // row_bytes
    with Writer(address) as writer:
        for first in range(0, len(numbers), rows_per_extend):
            part = np.array(numbers[first : first + rows_per_extend])
            writer.extend({"number": part, "pixels": np.zeros((len(part), row_bytes), np.uint8)})


if __name__ == "__main__":
    main()
