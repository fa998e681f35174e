"""The work that every replay buffer is timed on, and the loop in which a peer's script does it.

It needs only NumPy, so that the peers' environment can import it.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

from ..timing import repeat

BATCH_SIZE = 256  # Of transitions.
SEQUENCE_BATCH_SIZE = 128
SEQUENCE_LENGTH = 100
EPISODE_STEPS = 1000
PRIORITY_EXPONENT = 0.6
REMOTE_CAPACITY = 1_000_000  # Of a buffer that is written over the network.
STEPS_PER_WRITE = 100  # Into such a buffer.
# A peer that is batched by hand makes calls of about the size that Sluice's client does.
WRITES_PER_CALL = 40
BATCHES_PER_CALL = 85

# HalfCheetah's, all as float32.
STEP_SHAPES = {"observation": (17,), "action": (6,), "reward": (), "terminated": ()}
TRANSITION_SHAPES = STEP_SHAPES | {"next_observation": (17,)}


def random_rows(shapes: dict[str, tuple[int, ...]], count: int) -> dict[str, np.ndarray]:
    """Returns `count` rows of noise, as an array for each field."""
    rng = np.random.default_rng(0)
    return {
        name: rng.standard_normal((count, *shape), np.float32) for name, shape in shapes.items()
    }


def answer_with_counts(
    call: Callable[[], object],
    finish: Callable[[], object] = lambda: None,
    report: Callable[[], dict[str, int]] = dict,
) -> None:
    """Says that it is ready, and then repeats `call` for as many seconds as each input line gives.

    Each answer has the `calls` and the `seconds` that they took. Those include `finish`, which is
    to wait for any work that the calls have left under way. It also has what `report` returns.
    """
    call()  # It compiles, or connects.
    finish()
    print("{}", flush=True)
    for line in sys.stdin:
        began = time.perf_counter()
        calls, _ = repeat(call, float(line))
        finish()
        seconds = time.perf_counter() - began
        print(json.dumps({"calls": calls, "seconds": seconds, **report()}), flush=True)
