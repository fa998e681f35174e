"""Measures how many environment steps a run makes in a second."""

import collections
from typing import NamedTuple

# Steps arrive in bursts, so a rate over a shorter time would be a spike.
_LEAST_SECONDS = 1.0


class _Reading(NamedTuple):
    time: float
    steps: int


class ThroughputMeter:
    """Turns readings of the run's step count into a rate."""

    def __init__(self, steps: int, now: float) -> None:
        self._readings = collections.deque([_Reading(now, steps)])

    def measure(self, steps: int, now: float) -> float:
        """Takes a reading, and returns the steps per second since the latest that is a second old.

        During the first second, it goes by the first reading.
        """
        while len(self._readings) > 1 and now - self._readings[1].time >= _LEAST_SECONDS:
            self._readings.popleft()
        earlier = self._readings[0]
        self._readings.append(_Reading(now, steps))
        return (steps - earlier.steps) / (now - earlier.time)
