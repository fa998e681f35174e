"""How fast a run is going, and the line of text that says how far it has come."""

import collections
import datetime
from typing import NamedTuple

from sluice_core.config.schema import LearnerConfig

_RATE_WINDOW_SECONDS = 20.0


class Count(NamedTuple):
    """How far the current phase of a run has come, in "steps" or "updates"."""

    done: int
    total: int
    unit: str


def count_of_phase(config: LearnerConfig, steps: int, updates: int) -> Count:
    """Returns the count of updates while a run trains offline, and otherwise that of steps."""
    if updates < config.offline_updates or not config.max_steps:
        return Count(updates, config.offline_updates, "updates")
    return Count(steps, config.max_steps, "steps")


class _Sample(NamedTuple):
    time: float
    done: int


class RecentRate:
    """Estimates how fast a count rises, from its values in the last twenty seconds or so."""

    def __init__(self) -> None:
        self._samples: collections.deque[_Sample] = collections.deque()

    def update(self, done: int, now: float) -> float:
        """Takes the latest count, and returns the rate. It is zero until the count has risen."""
        samples = self._samples
        if samples and done < samples[-1].done:  # A learner resumed from further back.
            samples.clear()
        if not samples or done != samples[-1].done:
            samples.append(_Sample(now, done))
        while len(samples) > 2 and now - samples[0].time > _RATE_WINDOW_SECONDS:
            samples.popleft()
        oldest = samples[0]
        if done == oldest.done:
            return 0.0
        return (done - oldest.done) / (now - oldest.time)


def progress_line(count: Count, rate: float, mean_return: float | None) -> str:
    """Returns a line such as `500/2,000 steps | 100 steps/s | return 21.5 | 0:00:15 left`."""
    time_left = "-"
    if rate:
        left = max(count.total - count.done, 0)
        time_left = str(datetime.timedelta(seconds=round(left / rate)))
    shown_return = "-" if mean_return is None else f"{mean_return:,.1f}"
    return (
        f"{count.done:,}/{count.total:,} {count.unit} | {rate:,.0f} {count.unit}/s | "
        f"return {shown_return} | {time_left} left"
    )
