"""Returns in groups by when their episodes began, so that short episodes do not come first.

The mean of the latest episodes to *end* dips whenever environments start together, because those
that fail early end first. Which episode is the n-th to *begin* says nothing of how it will go. So
a cohort is the next so many to begin, and it is reported only when all of them have ended.
"""

import collections
import dataclasses

import numpy as np

from sluice_core.control import Cohort
from sluice_core.layout import Field, Kind
from sluice_core.message import Episode, Message

_ENDS = {Field((name,), "bool") for name in ("terminated", "truncated")}  # Only actors have them.
_LEAST_SIZE = 4
_MOST_WAITING = 100_000  # Episodes held up behind one that never ends.
_REPORTED = 16


@dataclasses.dataclass
class _Open:
    size: int
    begun: int = 0
    running: int = 0
    ended: list[tuple[int, Episode]] = dataclasses.field(default_factory=list)  # With the writer.


class Cohorts:
    def __init__(self) -> None:
        self.reported: collections.deque[Cohort] = collections.deque(maxlen=_REPORTED)
        self._open: collections.deque[_Open] = collections.deque()
        self._running: dict[tuple[int, int], _Open] = {}  # By writer and environment.

    def add(self, message: Message, live_envs: int) -> None:
        if not message.header.calls or not _ENDS.issubset(message.layout.fields):
            return
        over = message.columns["terminated"] | message.columns["truncated"]
        ends, begins = over & (message.kinds == Kind.STEP.value), message.kinds == Kind.RESET.value
        if np.count_nonzero(ends) != len(message.header.episodes):
            return
        writer, episodes = message.header.writer, iter(message.header.episodes)
        for call, env in np.argwhere(ends | begins).tolist():
            # One that began before this server did is more likely long, and is left out.
            if (cohort := self._running.pop((writer, env), None)) is not None:
                cohort.running -= 1
            if begins[call, env]:
                self._running[writer, env] = self._begin(max(live_envs, _LEAST_SIZE))
            elif (episode := next(episodes)) and cohort is not None:
                cohort.ended.append((writer, episode))
        self._report()

    def abandon(self, writer: int) -> None:
        """Leaves out all of a writer's episodes in open cohorts, not only the long ones."""
        for key in [key for key in self._running if key[0] == writer]:
            self._running.pop(key).running -= 1
        for cohort in self._open:
            cohort.ended = [entry for entry in cohort.ended if entry[0] != writer]
        self._report()

    def _begin(self, size: int) -> _Open:
        if not self._open or self._open[-1].begun == self._open[-1].size:
            self._open.append(_Open(size))
        self._open[-1].begun += 1
        self._open[-1].running += 1
        return self._open[-1]

    def _report(self) -> None:
        while self._open:
            oldest = self._open[0]
            is_whole = oldest.begun == oldest.size and not oldest.running
            if not is_whole and (len(self._open) - 1) * oldest.size <= _MOST_WAITING:
                return
            self._open.popleft()
            if is_whole and oldest.ended:
                self.reported.append(
                    Cohort(
                        number=self.reported[-1].number + 1 if self.reported else 0,
                        episodes=len(oldest.ended),
                        mean_return=float(np.mean([e.total_reward for _, e in oldest.ended])),
                        stage=min(episode.stage for _, episode in oldest.ended),
                    )
                )
