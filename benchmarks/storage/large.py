"""Fills a buffer on disk with noise, samples it beside TorchRL, and kills and restarts it.

Run it under a memory cap, so that the page cache cannot hide the disk.
"""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from replay_server import process_memory
from sluice_client import Reader, Writer

from .. import harness, peers
from ..results import Results
from ..tables import Column, Comparison, Table
from ..timing import seconds_per_call

_FRAME_SHAPE = (84, 84)
_FRAME_BYTES = 84 * 84
_FRAMES_PER_EXTEND = 2048
_WARM_FRAMES = 40_000
_BATCH_SIZE = 64
_SECONDS = 3.0
# A start replays up to 19,000 frames that are not archived yet. Five rounds cover that range.
_FRAMES_BEFORE_KILL = 3800
_FILLING_COLUMNS = (
    Column("disk, GB", digits=1, axis="disk, GB"),
    Column("writing, MB/s", axis="writing, MB/s"),
    Column("the server's peak, MB", axis="the server's peak while it fills, MB"),
)
_RESTART_COLUMNS = (
    Column("messages to replay, MB"),
    Column("the first batch after SIGKILL, s", digits=1, axis="the first batch after SIGKILL, s"),
    Column("the server's peak, MB", axis="the server's peak after that, MB"),
)


class _Buffer(NamedTuple):
    """A filled buffer of Sluice's, and the server that is running it."""

    server: harness.Server
    run_dir: Path
    write_rate: float  # In bytes a second.


def measure(size_bytes: float, rounds: int) -> Results:
    """Measures a buffer of this size, and then a small one that the page cache holds."""
    frames = round(size_bytes / _FRAME_BYTES)
    print(f"The memory cap is {process_memory.limit_bytes()[0] / 1e9:.1f} GB.\n")
    with tempfile.TemporaryDirectory() as folder:
        run_dir = Path(folder)
        with _filled(run_dir, frames) as buffer:
            cold = _compare_sampling(buffer, frames, rounds, is_cold=True)
            filling = [
                [harness.bytes_under(run_dir) / 1e9],
                [buffer.write_rate / 1e6],
                [harness.peak_memory_bytes(buffer.server.pid) / 1e6],
            ]
        kinds = ("uniform", "prioritized")
        restarts = {kind: _restarts(run_dir, frames, kind, rounds) for kind in kinds}
    with tempfile.TemporaryDirectory() as folder, _filled(Path(folder), _WARM_FRAMES) as buffer:
        warm = _compare_sampling(buffer, _WARM_FRAMES, rounds, is_cold=False)
    tables = [
        Table("rows", _FILLING_COLUMNS, {f"{frames * _FRAME_BYTES / 1e9:.1f} GB": filling}),
        Table("sampling", _RESTART_COLUMNS, restarts),
    ]
    return Results([cold, warm], tables)


def _config(frames: int, kind: str = "uniform") -> dict[str, Any]:
    # Blocks have the same length with priorities and without, so a change rewrites nothing.
    buffer = {"storage": "disk", "capacity_steps": frames, "prioritized": kind == "prioritized"}
    return {"replay": {"buffers": {"frames": buffer}}}


@contextlib.contextmanager
def _filled(run_dir: Path, frames: int) -> Iterator[_Buffer]:
    with harness.server(_config(frames), run_dir) as server:
        began = time.perf_counter()
        _write_noise(server.address, frames)
        yield _Buffer(server, run_dir, frames * _FRAME_BYTES / (time.perf_counter() - began))


def _write_noise(address: str, frames: int) -> None:
    shape = (_FRAMES_PER_EXTEND, *_FRAME_SHAPE)  # Far more than is compressed at once.
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    with Writer(address, buffer="frames") as writer:
        for written in range(0, frames, len(noise)):
            writer.extend({"frame": noise[: frames - written]})


def _compare_sampling(buffer: _Buffer, frames: int, rounds: int, *, is_cold: bool) -> Comparison:
    ours = []
    theirs = []
    with (
        tempfile.TemporaryDirectory() as peer_folder,
        peers.conversation("torchrl_memmap", peer_folder, frames, _BATCH_SIZE) as peer,
    ):
        peer.ask("")  # It answers once it is full.
        for _ in range(rounds):
            if is_cold:
                _drop_from_page_cache(buffer.run_dir)
            ours.append(_sample_rate(buffer.server.address) * _FRAME_BYTES / 1e6)
            answer = peer.ask(f"{'cold' if is_cold else 'warm'} {_SECONDS}")
            theirs.append(answer["per_second"] * _FRAME_BYTES / 1e6)
    cache = "cold" if is_cold else "warm"
    work = f"Sampling frames from {frames * _FRAME_BYTES / 1e9:.1f} GB on disk, {cache}, MB/s"
    return Comparison(work, "TorchRL's `LazyMemmapStorage`", ours, theirs)


def _sample_rate(address: str) -> float:
    with Reader(address, buffer="frames", batch_size=_BATCH_SIZE) as reader:
        return _BATCH_SIZE / seconds_per_call(reader.sample, _SECONDS)


def _restarts(run_dir: Path, frames: int, kind: str, rounds: int) -> list[list[float]]:
    """Each start follows a kill, and has none of the run's files in the page cache."""
    seconds = []
    peaks = []
    to_replay = []
    for _ in range(rounds + 1):
        to_replay.append(sum(path.stat().st_size for path in run_dir.rglob("*.segment")) / 1e6)
        _drop_from_page_cache(run_dir)
        began = time.perf_counter()
        with harness.server(_config(frames, kind), run_dir) as server:
            with Reader(server.address, buffer="frames", batch_size=_BATCH_SIZE) as reader:
                reader.sample()
                seconds.append(time.perf_counter() - began)
            _write_noise(server.address, _FRAMES_BEFORE_KILL)
            peaks.append(harness.peak_memory_bytes(server.pid) / 1e6)
            os.kill(server.pid, signal.SIGKILL)
    return [to_replay[1:], seconds[1:], peaks[1:]]


def _drop_from_page_cache(folder: Path) -> None:
    os.sync()
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
