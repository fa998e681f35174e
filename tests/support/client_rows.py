"""Writes and reads rows that hold just their own number, through the client's public classes."""

import numpy as np

from sluice_client import Buffer, Reader, Writer


def write(address, buffer, numbers, last=None):
    """Writes a row for each number, and waits until they are saved."""
    with Writer(address, buffer=buffer) as writer:
        writer.extend({"n": np.array(numbers, np.int64)}, last)


def read(reader, batches=1):
    """Returns the numbers in the next batches, in one list."""
    return [number for _ in range(batches) for number in reader.sample().data["n"].tolist()]


def sampled(address, buffer, draws=4000):
    """Returns the set of the numbers that so many draws give."""
    with Reader(address, buffer=buffer, batch_size=draws) as reader:
        return set(read(reader))


def length(address, name):
    with Buffer(address, name=name) as buffer:
        return len(buffer)
