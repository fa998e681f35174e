"""Off-policy pacing: updates keep to the steps collected, and steps to the updates made."""

import math

from ..progress.counters import Progress


class Pace:
    """Counts from the moment at which replay holds enough, so a resume starts with no debt."""

    def __init__(self, steps_per_update: float, updates_per_round: int, max_steps: int) -> None:
        self._steps_per_update = steps_per_update
        self._updates_per_round = updates_per_round
        self._max_steps = max_steps
        self._origin: tuple[int, int] | None = None  # The steps and updates at that moment.
        self._missing = 0

    def observe(self, progress: Progress, missing_steps: int) -> None:
        """`missing_steps` is how many more replay must hold before it is worth sampling."""
        self._missing = missing_steps
        if missing_steps > 0:
            self._origin = None
        elif self._origin is None:
            self._origin = progress.env_steps, progress.updates

    def forgive(self) -> None:
        """Lets the actors go on, when replay has steps but not yet a whole window of them."""
        self._origin = None

    def updates_due(self, progress: Progress) -> int:
        """A whole round, or at the run's end what is left of one."""
        if self._origin is None:
            return 0
        earned = math.floor((progress.env_steps - self._origin[0]) / self._steps_per_update)
        due = min(earned - (progress.updates - self._origin[1]), self._updates_per_round)
        return due if due == self._updates_per_round or progress.env_steps >= self._max_steps else 0

    def grants(self, progress: Progress, unused: dict[int, int], envs: int) -> dict[int, int]:
        """Tops up the actors' `unused` steps. None holds more than its share, so none can stall."""
        if self._origin is None:
            lead = room = self._missing
        else:
            lead = max(math.ceil(3 * self._updates_per_round * self._steps_per_update), envs)
            paid = math.ceil((progress.updates - self._origin[1]) * self._steps_per_update)
            room = self._origin[0] + paid + lead - progress.env_steps
        room = min(room, self._max_steps - progress.env_steps) - sum(unused.values())
        share, grants = math.ceil(lead / max(len(unused), 1)), dict(unused)
        for waiting, actor in enumerate(sorted(unused, key=unused.__getitem__, reverse=True)):
            fair = -(-room // (len(unused) - waiting))
            more = max(min(share - unused[actor], fair), 0)
            grants[actor] += more
            room -= more
        return grants
