"""One process of a TorchRL buffer that is shared by `torch.distributed.rpc`, over TCP on loopback.

The arguments are WORK FILE RANK PROCESSES. Rank 0 holds the buffer, and its work is "serving". The
processes find each other through the file. Batched work puts many writes or batches in one call.
"""

import collections
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from tensordict import TensorDict
from torch.distributed import rpc
from torchrl.data import LazyTensorStorage, RemoteTensorDictReplayBuffer

from . import buffer_work
from .buffer_work import BATCH_SIZE, TRANSITION_SHAPES
from .torchrl_buffer import random_rows

_Rows = dict[str, torch.Tensor]

_SERVER = "0"
_CALLS_UNDER_WAY = 2  # So that no process waits out a round trip.

_buffer = RemoteTensorDictReplayBuffer(storage=LazyTensorStorage(buffer_work.REMOTE_CAPACITY))


def _extend(rows: _Rows) -> None:
    _buffer.extend(TensorDict(rows, batch_size=[len(rows["reward"])]))


def _sample(count: int) -> _Rows:
    return _buffer.sample(count).to_dict()


def _count_received() -> dict[str, int]:
    return {"received_steps": int(_buffer.write_count)}


class _Calls:
    """Calls to the server, of which a few may be under way at once."""

    def __init__(self) -> None:
        self._futures: collections.deque[Any] = collections.deque()

    def start(self, function: Any, argument: Any) -> Any:
        """Starts a call. If enough are then under way, it waits for the oldest one's result."""
        self._futures.append(rpc.rpc_async(_SERVER, function, (argument,)))
        if len(self._futures) < _CALLS_UNDER_WAY:
            return None
        return self._futures.popleft().wait()

    def finish(self) -> None:
        """Waits for every call."""
        while self._futures:
            self._futures.popleft().wait()


def _write(writes_per_call: int) -> None:
    rows = random_rows(TRANSITION_SHAPES, buffer_work.STEPS_PER_WRITE).to_dict()
    calls = _Calls()
    gathered: list[_Rows] = []

    def send() -> None:
        if len(gathered) == 1:
            calls.start(_extend, gathered[0])
        elif gathered:
            joined = {name: torch.cat([part[name] for part in gathered]) for name in rows}
            calls.start(_extend, joined)
        gathered.clear()

    def write() -> None:
        gathered.append(rows)
        if len(gathered) == writes_per_call:
            send()

    def finish() -> None:
        send()
        calls.finish()

    buffer_work.answer_with_counts(write, finish)


def _batches(batches_per_call: int) -> Iterator[_Rows]:
    calls = _Calls()
    count = batches_per_call * BATCH_SIZE
    while True:
        rows = calls.start(_sample, count)
        if rows is None:
            continue
        for start in range(0, count, BATCH_SIZE):
            yield {name: column[start : start + BATCH_SIZE] for name, column in rows.items()}


def _read(batches_per_call: int) -> None:
    batches = _batches(batches_per_call)
    buffer_work.answer_with_counts(
        lambda: next(batches), report=lambda: rpc.rpc_sync(_SERVER, _count_received)
    )


_WORK: dict[str, Callable[[], object]] = {
    "serving": sys.stdin.read,
    "extending": lambda: _write(1),
    "uniform": lambda: _read(1),
    "extending_batched": lambda: _write(buffer_work.WRITES_PER_CALL),
    "uniform_batched": lambda: _read(buffer_work.BATCHES_PER_CALL),
}


def main(work: str, meeting_file: str, rank: int, processes: int) -> None:
    """Joins the other processes, and does its work until its input ends."""
    torch.set_num_threads(1)
    os.environ["TP_SOCKET_IFNAME"] = "lo"
    if work == "serving":
        _buffer.extend(random_rows(TRANSITION_SHAPES, buffer_work.REMOTE_CAPACITY))
    # Left to choose, processes on one machine would share memory, and not use the network.
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{meeting_file}",
        num_worker_threads=1,
        _transports=["uv"],
        _channels=["basic"],
    )
    rpc.init_rpc(str(rank), rank=rank, world_size=processes, rpc_backend_options=options)
    _WORK[work]()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
