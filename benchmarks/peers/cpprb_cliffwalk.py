"""Runs the learner of examples/blind_cliffwalk.py on cpprb, and prints the updates it needed."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from cpprb import PrioritizedReplayBuffer

_EXAMPLE = Path(__file__).resolve().parents[2] / "examples/blind_cliffwalk.py"


class CpprbReader:
    """Holds steps in cpprb's prioritized buffer, behind the two methods of Sluice's `Reader`."""

    def __init__(self, steps: dict[str, np.ndarray], batch_size: int, exponent: float) -> None:
        self._fields = {name: {"dtype": column.dtype} for name, column in steps.items()}
        self._batch_size = batch_size
        # The learner adds its own minimum to each priority, so cpprb must add none.
        capacity = len(steps["done"])
        self._buffer = PrioritizedReplayBuffer(capacity, self._fields, alpha=exponent, eps=0)
        self._buffer.add(**steps)

    def sample(self) -> SimpleNamespace:
        """Returns a batch's `data` and `key`. cpprb overwrites the keys at the next call."""
        batch = self._buffer.sample(self._batch_size)
        data = {name: batch[name][:, 0] for name in self._fields}
        return SimpleNamespace(data=data, key=batch["indexes"])

    def update_priorities(self, key: np.ndarray, priority: torch.Tensor) -> None:
        """Sets priorities, which apply from the next batch."""
        self._buffer.update_priorities(key, priority.numpy())


def main(seed: int, priority_exponent: float) -> None:
    """Fills a prioritized buffer with the example's steps, and learns from it."""
    torch.set_num_threads(1)
    # The peers' environment has no client. The example imports it, but `learn` does not need it.
    sys.modules["sluice_client"] = mock.Mock()
    example = runpy.run_path(str(_EXAMPLE))
    reader = CpprbReader(example["all_episodes"](seed), example["BATCH_SIZE"], priority_exponent)
    print(json.dumps({"updates": example["learn"](reader, seed, prioritized=True)}))


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
