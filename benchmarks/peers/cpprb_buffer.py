"""Samples transitions from cpprb in this process, and prints how many a second."""

import json
import sys
import time

import numpy as np
from cpprb import ReplayBuffer

_SHAPES = {"obs": 17, "act": 6, "rew": 1, "next_obs": 17, "done": 1}


def main(steps: int, batch_size: int, seconds: float) -> None:
    rng = np.random.default_rng(0)
    buffer = ReplayBuffer(steps, {name: {"shape": size} for name, size in _SHAPES.items()})
    buffer.add(**{k: rng.standard_normal((steps, n), np.float32) for k, n in _SHAPES.items()})
    for _ in range(2):  # The first warms up.
        count, began = 0, time.perf_counter()
        while (passed := time.perf_counter() - began) < seconds:
            buffer.sample(batch_size)
            count += batch_size
    print(json.dumps({"per_second": count / passed}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
