"""Groups returns by when their episodes began, so that short episodes do not come first.

The mean of the latest episodes to *end* dips whenever environments start together, because those
that fail early end first. Which episode is the n-th to *begin* says nothing of how it will go. So
a cohort is the next so many to begin, and it counts only when all of them have ended.
"""

import collections
import dataclasses

import msgspec
import numpy as np

from sluice_client.wire.episodes import EpisodeEvent, EventKind
from sluice_core.envs import info_metrics

# A cohort has as many episodes as there are live environments, and at least this many.
_LEAST_SIZE = 4
# A cohort with an episode that never ends is given up once this many episodes wait behind it.
_MOST_EPISODES_HELD_UP = 100_000


class Cohort(msgspec.Struct, frozen=True, kw_only=True):
    """Episodes that began one after another, and have all ended. Checkpoints store these."""

    number: int  # How many cohorts its tracker had completed before it.
    episodes: int
    mean_return: float
    stage: int  # The earliest stage of the curriculum that one of them was in.
    metrics: dict[str, info_metrics.Total] = {}  # Of the numbers that they had in `info`.


@dataclasses.dataclass
class _OpenCohort:
    """A cohort that has room for more episodes, or has some that are still running."""

    size: int
    begun: int = 0
    running: int = 0
    endings: list[EpisodeEvent] = dataclasses.field(default_factory=list)


class CohortTracker:
    """Turns one server's unbroken series of episode events into cohorts."""

    def __init__(self) -> None:
        self._open: collections.deque[_OpenCohort] = collections.deque()
        self._running: dict[tuple[int, int], _OpenCohort] = {}  # By writer and environment.
        self._next_number = 0

    def add(self, event: EpisodeEvent) -> list[Cohort]:
        """Takes the next event, and returns the cohorts that it completes."""
        if event.kind == EventKind.ABANDONED:
            self._abandon(event.writer)
            return self._take_complete()
        # An episode that began before the first event is more likely long, and is left out.
        cohort = self._running.pop((event.writer, event.env), None)
        if cohort is not None:
            cohort.running -= 1
        if event.kind == EventKind.BEGAN:
            self._begin(event)
        elif cohort is not None:
            cohort.endings.append(event)
        return self._take_complete()

    def _begin(self, event: EpisodeEvent) -> None:
        if not self._open or self._open[-1].begun == self._open[-1].size:
            self._open.append(_OpenCohort(size=max(event.live_envs, _LEAST_SIZE)))
        cohort = self._open[-1]
        cohort.begun += 1
        cohort.running += 1
        self._running[event.writer, event.env] = cohort

    def _abandon(self, writer: int) -> None:
        """Leaves out all of a writer's episodes in open cohorts, not only the long ones."""
        for key in [key for key in self._running if key[0] == writer]:
            self._running.pop(key).running -= 1
        for cohort in self._open:
            cohort.endings = [ending for ending in cohort.endings if ending.writer != writer]

    def _take_complete(self) -> list[Cohort]:
        """Removes the complete cohorts, oldest first. None overtakes one that is still open."""
        complete = []
        while self._open:
            oldest = self._open[0]
            is_complete = oldest.begun == oldest.size and not oldest.running
            episodes_held_up = (len(self._open) - 1) * oldest.size
            if not is_complete and episodes_held_up <= _MOST_EPISODES_HELD_UP:
                break
            self._open.popleft()
            if is_complete and oldest.endings:
                complete.append(self._summarize(oldest.endings))
        return complete

    def _summarize(self, endings: list[EpisodeEvent]) -> Cohort:
        cohort = Cohort(
            number=self._next_number,
            episodes=len(endings),
            mean_return=float(np.mean([ending.total_reward for ending in endings])),
            stage=min(ending.stage for ending in endings),
            metrics=info_metrics.totals(ending.metrics for ending in endings),
        )
        self._next_number += 1
        return cohort
