"""How fast a run is going, and the line of text that says how far it has come."""

import collections
import datetime
from typing import NamedTuple

_RATE_WINDOW_SECONDS = 20.0


class _Sample(NamedTuple):
    time: float
    steps: int


class RecentStepRate:
    """Estimates steps a second from a run's step counts over the last twenty seconds or so."""

    def __init__(self) -> None:
        self._samples: collections.deque[_Sample] = collections.deque()

    def update(self, steps: int, now: float) -> float:
        """Takes the latest count, and returns the rate. It is zero until the count has risen."""
        samples = self._samples
        if samples and steps < samples[-1].steps:  # A learner resumed from further back.
            samples.clear()
        if not samples or steps != samples[-1].steps:
            samples.append(_Sample(now, steps))
        while len(samples) > 2 and now - samples[0].time > _RATE_WINDOW_SECONDS:
            samples.popleft()
        oldest = samples[0]
        if steps == oldest.steps:
            return 0.0
        return (steps - oldest.steps) / (now - oldest.time)


def progress_line(steps: int, max_steps: int, rate: float, mean_return: float | None) -> str:
    """Returns a line such as `500/2,000 steps | 100 steps/s | return 21.5 | 0:00:15 left`."""
    time_left = "-"
    if rate:
        steps_left = max(max_steps - steps, 0)
        time_left = str(datetime.timedelta(seconds=round(steps_left / rate)))
    shown_return = "-" if mean_return is None else f"{mean_return:,.1f}"
    return (
        f"{steps:,}/{max_steps:,} steps | {rate:,.0f} steps/s | "
        f"return {shown_return} | {time_left} left"
    )
