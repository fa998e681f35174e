"""Writes numbered frames, reads them back, or both, and prints as JSON what it read.

python use_frames.py ADDRESS write|read ...

It runs on the release's code and on the current code alike.
"""

import collections
import json
import sys

import numpy as np

from sluice import BlockObserver, SequenceStream

STEPS = 200
_MOST_BATCHES = 500

Step = collections.namedtuple("Step", "step_type observation reward")


def frame(number):
    """An 84x84 frame that compresses well, and that no other number has."""
    pixels = np.full((84, 84), number % 251, np.uint8)
    pixels[number % 84] = np.arange(84)
    return pixels


def write(address):
    with BlockObserver(address) as observer:
        for number in range(STEPS):
            observer(Step(np.int32(number > 0), frame(number), np.float32(number)))


def read(address):
    """Checks every frame of many sequences, and returns the numbers of their first steps."""
    frames = np.array([frame(number) for number in range(STEPS)])
    starts = set()
    with SequenceStream(address, sequence_length=2, batch_size=256, timeout_seconds=60) as stream:
        batches = stream.as_numpy()
        for _ in range(_MOST_BATCHES):
            batch = next(batches)
            numbers = batch["reward"].astype(int)
            assert np.array_equal(batch["observation"], frames[numbers])
            assert (numbers[:, 1] == numbers[:, 0] + 1).all()
            starts.update(numbers[:, 0].tolist())
            if len(starts) == STEPS - 1:
                break
    return sorted(starts)


def main(address, *actions):
    if "write" in actions:
        write(address)
    if "read" in actions:
        print(json.dumps(read(address)))


if __name__ == "__main__":
    main(*sys.argv[1:])
