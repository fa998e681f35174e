"""Measures how a loop's time divides between its activities."""

import time


class Stopwatch:
    """Adds up the seconds spent in each of some named activities, beginning with the first.

    One thread calls `switch`, and any thread may call `read`. There is no lock, because the current
    activity and its start time are replaced as one value.
    """

    def __init__(self, *activities: str) -> None:
        self._seconds = dict.fromkeys(activities, 0.0)
        self._current = (activities[0], time.monotonic())

    def switch(self, activity: str) -> None:
        """Ends the current activity, and begins this one."""
        now = time.monotonic()
        previous, since = self._current
        # In this order, a `read` in between does not count the time twice.
        self._current = (activity, now)
        self._seconds[previous] += now - since

    def read(self) -> dict[str, float]:
        """The total of each activity as `ACTIVITY_seconds`, the current one's up to this moment."""
        seconds = dict(self._seconds)
        activity, since = self._current
        seconds[activity] += time.monotonic() - since
        return {f"{name}_seconds": round(value, 4) for name, value in seconds.items()}
