"""A user's script that reads pairs of numbered steps, checks them, and goes on after errors.

Its argument is a server's address. It prints a line after every twenty batches.
"""

import contextlib
import signal
import sys
import time

import numpy as np

from sluice import SequenceStream

from .writing_script import TIMEOUT_SECONDS

_BATCHES_TO_A_LINE = 20


def _next_batch(batches):
    """Returns a batch, or None after a time-out or an interrupt. Only this call takes SIGINT."""
    with contextlib.suppress(KeyboardInterrupt, TimeoutError):
        try:
            signal.signal(signal.SIGINT, _interrupt_once)
            return next(batches)
        finally:
            signal.signal(signal.SIGINT, _ignore)
    return None


def _interrupt_once(*_):
    signal.signal(signal.SIGINT, _ignore)
    raise KeyboardInterrupt


def _ignore(*_):
    pass


def main(address):
    signal.signal(signal.SIGINT, _ignore)
    stream = SequenceStream(
        address, sequence_length=2, batch_size=64, timeout_seconds=TIMEOUT_SECONDS
    )
    batches = stream.as_numpy()
    count = 0
    while True:
        batch = _next_batch(batches)
        if batch is None:
            continue
        source_change, number_change = np.diff(batch["observation"], axis=1)[:, 0].T
        assert not source_change.any(), "a sequence mixes two writers"
        assert (number_change > 0).all(), "a sequence repeats a step, or goes back"
        count += 1
        if count % _BATCHES_TO_A_LINE == 0:
            print(count, flush=True)
        time.sleep(0.005)


if __name__ == "__main__":
    main(*sys.argv[1:])
