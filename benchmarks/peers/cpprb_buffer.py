"""Samples transitions from cpprb in this process, and prints how many a second."""

import json
import sys
import time

import numpy as np
from cpprb import PrioritizedReplayBuffer, ReplayBuffer

_SIZES = {"obs": 17, "act": 6, "rew": 1, "next_obs": 17, "done": 1}  # HalfCheetah's.
_BUFFERS = {"uniform": ReplayBuffer, "prioritized": PrioritizedReplayBuffer}


def main(steps: int, batch_size: int, seconds: float, kind: str) -> None:
    """Fills a buffer with that many steps, and samples from it for `seconds`.

    In a "prioritized" one, it gives each batch new, random priorities.
    """
    rng = np.random.default_rng(0)
    buffer = _BUFFERS[kind](steps, {name: {"shape": size} for name, size in _SIZES.items()})
    data = {name: rng.standard_normal((steps, size), np.float32) for name, size in _SIZES.items()}
    buffer.add(**data)
    for _ in range(2):  # The first warms up.
        count = 0
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            batch = buffer.sample(batch_size)
            if kind == "prioritized":
                buffer.update_priorities(batch["indexes"], rng.random(batch_size))
            count += batch_size
    print(json.dumps({"per_second": count / elapsed}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4])
