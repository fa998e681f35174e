"""Measures how much of its time a PyTorch learner waits for batches, of vectors and of frames.

Run it with `python -m benchmarks.waiting`.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from sluice_client import Writer

from . import harness, peers, sampling
from .results import Results, report
from .storage.compression import play_pacman
from .tables import Column, Table, ratios

_ROUNDS = 5
_SECONDS = 6
_VECTOR_STEPS = 1_000_000
_PLAYED_FRAMES = 10_000
_STORED_FRAMES = 100_000
_COLUMNS = (
    Column("updates/s"),
    Column("waiting, % of the run", digits=1, axis="waiting, % of the run"),
    Column("rate, against one held batch", digits=2, axis="rate, against one held batch"),
)


@contextlib.contextmanager
def _server_with_frames() -> Iterator[harness.Server]:
    rows = {
        "observation": play_pacman(_PLAYED_FRAMES),
        "reward": np.zeros(_PLAYED_FRAMES, np.float32),
    }
    is_last = np.arange(_PLAYED_FRAMES) % 1000 == 999
    replay = {"capacity_steps": _STORED_FRAMES, "sequence_length": 5}
    with harness.server({"replay": replay}) as server:
        with Writer(server.address) as writer:
            for _ in range(_STORED_FRAMES // _PLAYED_FRAMES):
                writer.extend(rows, is_last)
        yield server


def _table_row(rows: str, server: harness.Server) -> list[list[float]]:
    with peers.conversation("torch_learner", rows, server.address) as learner:
        learner.ask(1)  # It warms up.
        answers = [learner.ask(_SECONDS) for _ in range(_ROUNDS)]
    rates = [answer["updates_per_second"] for answer in answers]
    percentages = [100 * answer["waiting_share"] for answer in answers]
    held_rates = [answer["held_updates_per_second"] for answer in answers]
    return [rates, percentages, ratios(rates, held_rates)]


def main() -> None:
    """Measures a learner of vectors, and then one of frames."""
    with sampling.filled_server({"capacity_steps": _VECTOR_STEPS}) as server:
        vectors = _table_row("vectors", server)
    with _server_with_frames() as server:
        frames = _table_row("frames", server)
    table = Table("rows", _COLUMNS, {"vectors": vectors, "frames": frames})
    report("waiting", Results(tables=[table]))


if __name__ == "__main__":
    main()
