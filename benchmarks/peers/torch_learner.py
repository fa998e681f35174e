"""Trains a PyTorch DQN from a Sluice server, and times its waits: `torch_learner ROWS ADDRESS`.

ROWS is "vectors" or "frames". Each line of input gives the seconds for each of two stretches,
and is answered with the share of time spent in `sample`, and the rates on new and held batches.
"""

import functools
import json
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from sluice_client import FrameStack, Reader
from sluice_client.adapters.torch import DeviceReader

from ..timing import repeat

_ACTIONS = 6
_STACKED_FRAMES = 4
_GAMMA = 0.99
_TURN_SECONDS = 0.4  # Short, as the machine's speed drifts and a reader's batches expire.

_Update = Callable[[dict], None]


def _for_vectors(address: str) -> tuple[Reader, nn.Module]:
    hidden = [nn.Linear(17, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    network = nn.Sequential(*hidden, nn.Linear(256, _ACTIONS))
    return Reader(address, batch_size=256, sequence_length=2), network


def _for_frames(address: str) -> tuple[Reader, nn.Module]:
    network = nn.Sequential(
        nn.Conv2d(_STACKED_FRAMES, 32, 8, stride=4),
        nn.ReLU(),
        nn.Conv2d(32, 64, 4, stride=2),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 512),
        nn.ReLU(),
        nn.Linear(512, _ACTIONS),
    )
    stack = FrameStack(_STACKED_FRAMES)
    return Reader(address, batch_size=32, sequence_length=2, transforms=[stack]), network


def _update(network: nn.Module, optimizer: torch.optim.Optimizer, data: dict) -> None:
    observation, next_observation = data["observation"].float().unbind(1)
    with torch.no_grad():
        target = data["reward"][:, 0] + _GAMMA * network(next_observation).amax(1)
    loss = nn.functional.smooth_l1_loss(network(observation)[:, 0], target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _waiting_share(batches: DeviceReader, update: _Update, seconds: float) -> float:
    """Trains without a break, and returns the share of that time which was spent in `sample`."""
    waiting_seconds = 0.0

    def on_new_batch() -> None:
        nonlocal waiting_seconds
        asked = time.perf_counter()
        batch = batches.sample()
        waiting_seconds += time.perf_counter() - asked
        update(batch.data)

    _, elapsed = repeat(on_new_batch, seconds)
    return waiting_seconds / elapsed


def _take_turns(batches: DeviceReader, update: _Update, seconds: float) -> dict[str, float]:
    """Trains on new batches and on one held batch by turns, and returns the rate of each."""
    held = batches.sample().data
    turns = round(seconds / _TURN_SECONDS / 2)
    new = np.zeros(2)  # Updates and seconds.
    without_replay = np.zeros(2)
    for _ in range(turns):
        new += repeat(lambda: update(batches.sample().data), _TURN_SECONDS)
        without_replay += repeat(lambda: update(held), _TURN_SECONDS)
    return {
        "updates_per_second": new[0] / new[1],
        "held_updates_per_second": without_replay[0] / without_replay[1],
    }


def main(rows: str, address: str) -> None:
    """Trains for as long as each line of input asks."""
    torch.set_num_threads(1)  # The other core is the server's and the reader's.
    reader, network = {"vectors": _for_vectors, "frames": _for_frames}[rows](address)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-5)
    update = functools.partial(_update, network, optimizer)
    with DeviceReader(reader) as batches:
        for line in sys.stdin:
            seconds = float(line)
            rates = _take_turns(batches, update, seconds)
            share = _waiting_share(batches, update, seconds)
            print(json.dumps({"waiting_share": share, **rates}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
