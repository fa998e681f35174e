"""Trains a PyTorch DQN from a Sluice server, and times its waits: `torch_learner ROWS ADDRESS`.

ROWS is "vectors" or "frames". Each line of input gives the seconds to train for, and is answered
with the share of that time which the loop spent in getting batches.
"""

import json
import sys
import time

import torch
from torch import nn

from sluice_client import FrameStack, Reader
from sluice_client.adapters.torch import DeviceReader

_ACTIONS = 6
_STACKED_FRAMES = 4
_GAMMA = 0.99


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


def main(rows: str, address: str) -> None:
    """Trains for as long as each line of input asks."""
    torch.set_num_threads(1)  # The other core is the server's and the reader's.
    reader, network = {"vectors": _for_vectors, "frames": _for_frames}[rows](address)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-5)
    with DeviceReader(reader) as batches:
        for line in sys.stdin:
            _update(network, optimizer, batches.sample().data)  # The pause has ended.
            updates = 0
            waited = 0.0
            began = time.perf_counter()
            while (asked := time.perf_counter()) < began + float(line):
                batch = batches.sample()
                waited += time.perf_counter() - asked
                _update(network, optimizer, batch.data)
                updates += 1
            seconds = asked - began
            answer = {"waiting_share": waited / seconds, "updates_per_second": updates / seconds}
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
