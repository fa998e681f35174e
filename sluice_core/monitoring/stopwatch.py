"""Where a loop's time goes."""

import time


class Stopwatch:
    """One thread switches it between activities, and any may read it."""

    def __init__(self, *activities: str) -> None:
        self._seconds = dict.fromkeys(activities, 0.0)
        self._now = activities[0], time.monotonic()

    def switch(self, activity: str) -> None:
        (previous, since), self._now = self._now, (activity, time.monotonic())
        self._seconds[previous] += self._now[1] - since

    def read(self) -> dict[str, float]:
        """`ACTIVITY_seconds` for each, with the one under way counted up to now."""
        seconds, (activity, since) = dict(self._seconds), self._now
        seconds[activity] += time.monotonic() - since
        return {f"{name}_seconds": round(value, 4) for name, value in seconds.items()}
