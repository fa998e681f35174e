"""Decides when a buffer's writers may send, and when its readers may sample.

The server only publishes these decisions, and its clients keep to them. A writer that is paced has
one message under way at a time, so each can overshoot by one message. Reverb's own rate limiters
will not do: they count items, and a block is an item however many steps it has.
"""

from collections.abc import Callable
from typing import Protocol

from sluice_core.replay_spec import BufferSpec

from ..store.interface import Store


class FlowControl(Protocol):
    """The rule for one buffer. It does no I/O, and belongs to the buffer's ingest thread."""

    paces_writers: bool  # Whether `has_room` can ever be false.

    def start(self, stored_steps: int) -> None:
        """Begins afresh, with a buffer that has been restored or cleared."""

    def record_steps(self, steps: int) -> None:
        """Notes that writers have added so many steps."""

    def has_room(self) -> bool:
        """Whether writers may send more."""

    def has_samples(self) -> bool:
        """Whether `grant_samples` would grant any."""

    def grant_samples(self, least: int, most: int) -> int:
        """Returns how many sequences a reader may now take: none, or from `least` to `most`."""


def for_buffer(buffer: BufferSpec, store: Store) -> FlowControl:
    """Makes the rule that a buffer's settings ask for."""
    if buffer.samples_per_insert is not None:
        return SampleRatio(buffer.samples_per_insert, buffer.slack_samples, buffer.warmup_steps)
    if buffer.is_queue:
        return RoomOnly(lambda: not store.is_full, paces_writers=True)
    return RoomOnly(lambda: True, paces_writers=False)


class RoomOnly:
    """A `FlowControl` that never holds readers back, and asks `has_room` about the writers."""

    def __init__(self, has_room: Callable[[], bool], *, paces_writers: bool) -> None:
        self.paces_writers = paces_writers
        self._has_room = has_room

    def start(self, stored_steps: int) -> None:
        """Does nothing, since this rule keeps no count."""

    def record_steps(self, steps: int) -> None:
        """Does nothing, since this rule keeps no count."""

    def has_room(self) -> bool:
        """Whether writers may send more."""
        return self._has_room()

    def has_samples(self) -> bool:
        """Always true."""
        return True

    def grant_samples(self, least: int, most: int) -> int:
        """Grants all that is asked for."""
        return most


class SampleRatio:
    """A `FlowControl` that has readers take `samples_per_insert` sequences for each step.

    Every step after the warm-up adds that many to what the readers are owed. Writers wait while
    readers are `slack_samples` behind, and readers wait while they are that far ahead. The two
    cannot both be so, and a reader that is not waiting gets a whole batch, however large. So no
    size of batch or of message can make it deadlock.
    """

    paces_writers = True

    def __init__(self, samples_per_insert: float, slack_samples: float, warmup_steps: int) -> None:
        self._samples_per_insert = samples_per_insert
        self._slack_samples = slack_samples
        self._warmup_steps = warmup_steps
        self._steps_until_warm = warmup_steps
        self._owed_samples = 0.0  # Negative while the readers are ahead.

    def start(self, stored_steps: int) -> None:
        """Begins with nothing owed, and counts the stored steps towards the warm-up."""
        self._steps_until_warm = max(self._warmup_steps - stored_steps, 0)
        self._owed_samples = 0.0

    def record_steps(self, steps: int) -> None:
        """Notes that writers have added so many steps."""
        warmup_steps = min(steps, self._steps_until_warm)
        self._steps_until_warm -= warmup_steps
        self._owed_samples += self._samples_per_insert * (steps - warmup_steps)

    def has_room(self) -> bool:
        """Whether the readers are less than the slack behind."""
        return self._owed_samples < self._slack_samples

    def has_samples(self) -> bool:
        """Whether the warm-up is over, and the readers are less than the slack ahead."""
        return not self._steps_until_warm and self._owed_samples > -self._slack_samples

    def grant_samples(self, least: int, most: int) -> int:
        """Returns how many sequences a reader may now take, and counts them as taken."""
        if not self.has_samples():
            return 0
        available = int(self._owed_samples + self._slack_samples)
        granted = max(min(available, most), least)
        self._owed_samples -= granted
        return granted
