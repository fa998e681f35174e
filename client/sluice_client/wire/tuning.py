"""The flush interval that `sluice tune` sets for a buffer's writers, and what they report of it.

The server publishes the buffer's tuning in its state. Its writers and the learner remember the
newest that they have seen, and give it to a server that has an older one, as after a restart.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple

import msgspec

FlushInterval = Annotated[int, msgspec.Meta(ge=1)] | Literal["auto"]

# A writer reports figures as floats, in which revisions must be exact.
_Revision = Annotated[int, msgspec.Meta(ge=0, lt=1 << 52)]
_AUTO_AS_NUMBER = 0


class Tuning(msgspec.Struct, frozen=True):
    """What all of a buffer's writers are to use in place of their own settings.

    Attributes:
        revision: Of two tunings, the one with the higher revision wins. It is 0 before the first.
        flush_interval: None leaves each writer the interval that it was started with.
    """

    revision: _Revision = 0
    flush_interval: FlushInterval | None = None

    def followed_by(self, flush_interval: FlushInterval | None, unix_seconds: float) -> "Tuning":
        """Returns a tuning that wins over this one.

        Its revision goes by the clock, so that it also wins over earlier ones that only a shard or
        a learner which is down knows of.
        """
        return Tuning(max(self.revision + 1, int(1000 * unix_seconds)), flush_interval)


def newest(tunings: Iterable[Tuning | None]) -> Tuning:
    """Returns the tuning that wins among these. None stands for a server that cannot be tuned."""
    known = [tuning for tuning in tunings if tuning is not None]
    return max(known, key=lambda tuning: tuning.revision, default=Tuning())


class FlushReport(NamedTuple):
    """How one writer flushes, as it tells the server among its figures.

    Attributes:
        flush_interval: The interval that it uses.
        max_calls: The most calls in one of its flushes, which a message's size may keep lower.
        revision: That of the latest tuning that it has applied.
    """

    flush_interval: FlushInterval
    max_calls: int
    revision: int

    def as_stats(self) -> dict[str, float]:
        """Returns the report as figures, which can only be numbers."""
        interval = self.flush_interval
        return {
            "flush_interval": _AUTO_AS_NUMBER if interval == "auto" else interval,
            "max_flush_calls": self.max_calls,
            "tuning_revision": self.revision,
        }

    @classmethod
    def from_stats(cls, stats: Mapping[str, float]) -> "FlushReport | None":
        """Returns the report in a writer's figures. A writer of release 0.1 makes none."""
        try:
            interval = int(stats["flush_interval"])
            max_calls = int(stats["max_flush_calls"])
            revision = int(stats["tuning_revision"])
        except KeyError:
            return None
        return cls("auto" if interval == _AUTO_AS_NUMBER else interval, max_calls, revision)
