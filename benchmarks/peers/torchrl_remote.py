"""One process of a TorchRL buffer that is shared by `torch.distributed.rpc`, over TCP on loopback.

The arguments are WORK FILE RANK PROCESSES. Rank 0 holds the buffer, and its work is "serving". The
processes find each other through the file.
"""

import collections
import os
import sys
from typing import Any

import torch
from tensordict import TensorDict
from torch.distributed import rpc
from torchrl.data import LazyTensorStorage, RemoteTensorDictReplayBuffer

from . import buffer_work
from .buffer_work import BATCH_SIZE, TRANSITION_SHAPES
from .torchrl_buffer import random_rows

_SERVER = "0"
_CALLS_UNDER_WAY = 2  # So that no process waits out a round trip.

_buffer = RemoteTensorDictReplayBuffer(storage=LazyTensorStorage(buffer_work.REMOTE_CAPACITY))


def _extend(rows: dict[str, torch.Tensor]) -> None:
    _buffer.extend(TensorDict(rows, batch_size=[buffer_work.STEPS_PER_WRITE]))


def _sample() -> dict[str, torch.Tensor]:
    return _buffer.sample(BATCH_SIZE).to_dict()


def _call_repeatedly(function: Any, *arguments: Any) -> None:
    futures: collections.deque[Any] = collections.deque()

    def call() -> None:
        futures.append(rpc.rpc_async(_SERVER, function, arguments))
        if len(futures) == _CALLS_UNDER_WAY:
            futures.popleft().wait()

    def finish() -> None:
        while futures:
            futures.popleft().wait()

    buffer_work.answer_with_counts(call, finish)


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
    if work == "serving":
        sys.stdin.read()
    elif work == "extending":
        rows = random_rows(TRANSITION_SHAPES, buffer_work.STEPS_PER_WRITE)
        _call_repeatedly(_extend, rows.to_dict())
    else:
        _call_repeatedly(_sample)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
