"""Samples transitions from cpprb in this process, and prints how many a second."""

import json
import sys
import time

import numpy as np
from cpprb import ReplayBuffer

_SIZES = {"obs": 17, "act": 6, "rew": 1, "next_obs": 17, "done": 1}  # HalfCheetah's.


def main(steps: int, batch_size: int, seconds: float) -> None:
    """Fills a buffer with that many steps, and samples from it for `seconds`."""
    rng = np.random.default_rng(0)
    buffer = ReplayBuffer(steps, {name: {"shape": size} for name, size in _SIZES.items()})
    data = {name: rng.standard_normal((steps, size), np.float32) for name, size in _SIZES.items()}
    buffer.add(**data)
    for _ in range(2):  # The first warms up.
        count = 0
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            buffer.sample(batch_size)
            count += batch_size
    print(json.dumps({"per_second": count / elapsed}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
