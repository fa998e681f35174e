"""The rule for whether, and how soon, a crashed process is started again."""

import collections

_WINDOW_SECONDS = 600.0
_FIRST_DELAY_SECONDS = 0.25
_MAX_DOUBLINGS = 5  # So the longest delay is 8 s.


class RestartPolicy:
    """Allows `max_restarts` restarts within any ten minutes, with exponential back-off."""

    def __init__(self, max_restarts: int) -> None:
        self.max_restarts = max_restarts
        self._crash_times: collections.deque[float] = collections.deque()

    def record_crash(self, now: float) -> float | None:
        """Returns the seconds to wait before the restart, or None if no restart is left."""
        self._crash_times.append(now)
        while now - self._crash_times[0] > _WINDOW_SECONDS:
            self._crash_times.popleft()
        crashes = len(self._crash_times)
        if crashes > self.max_restarts:
            return None
        doublings = min(crashes - 1, _MAX_DOUBLINGS)
        return _FIRST_DELAY_SECONDS * 2**doublings
