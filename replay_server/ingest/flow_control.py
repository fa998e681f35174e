"""Decides when a buffer's writers may send, and when its readers may sample.

The server only publishes these decisions, and its clients keep to them. While there is any room,
a writer may send one message, so each can overshoot by that much. Reverb's own rate limiters will
not do: they count items, and a block is an item however many steps it has.
"""

import math
from typing import Protocol

from sluice_client.wire.state import Flow
from sluice_core.replay_spec import BufferSpec

from ..store.interface import Store

_MOST_STEPS = 1 << 52  # As good as no limit, and exact in any program's JSON.


class FlowControl(Protocol):
    """The rule for one buffer. It does no I/O, and belongs to the buffer's ingest thread."""

    def start(self, stored_steps: int) -> None:
        """Begins afresh, with a buffer that has been restored or cleared."""

    def record_steps(self, steps: int) -> None:
        """Notes that writers have added so many steps."""

    def grant_samples(self, least: int, most: int) -> int:
        """Returns how many sequences a reader may now take: none, or from `least` to `most`."""

    def record_no_sequences(self) -> None:
        """Notes that a reader was allowed to sample, and found no sequence."""

    def state(self) -> Flow:
        """Returns what the buffer's clients must keep to now."""


def for_buffer(buffer: BufferSpec, store: Store) -> FlowControl:
    """Makes the rule that a buffer's settings ask for."""
    if buffer.samples_per_insert is not None:
        return SampleRatio(buffer.samples_per_insert, buffer.slack_samples, buffer.warmup_steps)
    return WarmUpOrQueue(buffer, store)


class WarmUpOrQueue:
    """A `FlowControl` that holds back only the readers of a cold buffer, or a queue's writers."""

    def __init__(self, buffer: BufferSpec, store: Store) -> None:
        self._buffer = buffer
        self._store = store

    def start(self, stored_steps: int) -> None:
        """Does nothing, since this rule keeps no count."""

    def record_steps(self, steps: int) -> None:
        """Does nothing, since this rule keeps no count."""

    def grant_samples(self, least: int, most: int) -> int:
        """Grants all that is asked for."""
        return most

    def record_no_sequences(self) -> None:
        """Does nothing, since readers empty a queue even if they find no sequence in it."""

    def state(self) -> Flow:
        """Returns the warm-up or, for a queue, the room that is left in it."""
        if not self._buffer.is_queue:
            return Flow(warmup_steps=self._buffer.warmup_steps)
        capacity = self._buffer.capacity_steps
        room = 0 if self._store.is_full else capacity - self._store.unread_steps
        return Flow(is_queue=True, room_steps=room, most_message_steps=capacity)


class SampleRatio:
    """A `FlowControl` that has readers take `samples_per_insert` sequences for each step.

    Every step after the warm-up adds that many to what the readers are owed. Writers wait while
    readers are `slack_samples` behind, and readers wait while they are that far ahead. The two
    cannot both be so, and a reader that is not waiting gets a whole batch, however large. If it
    finds no sequence, as when many environments have a few steps each, the debt is cancelled. So no
    size of batch, message or sequence can make it deadlock.

    Readers wait for the warm-up themselves, since theirs is that of all the shards together.
    """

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

    def grant_samples(self, least: int, most: int) -> int:
        """Returns how many sequences a reader may now take, and counts them as taken."""
        if not self._has_samples():
            return 0
        available = int(min(self._owed_samples + self._slack_samples, most))
        granted = max(available, least)
        self._owed_samples -= granted
        return granted

    def record_no_sequences(self) -> None:
        """Cancels what the readers are owed, so that the steps so far count as warm-up."""
        self._owed_samples = min(self._owed_samples, 0.0)

    def state(self) -> Flow:
        """Returns how far the writers may go, and whether the readers may."""
        room = self._steps_until_warm + self._steps_for(self._slack_samples - self._owed_samples)
        return Flow(
            warmup_steps=self._warmup_steps,
            room_steps=room,
            most_message_steps=self._steps_for(self._slack_samples),
            slack_samples=self._slack_samples,
            has_samples=self._has_samples(),
        )

    def _has_samples(self) -> bool:
        return self._owed_samples > -self._slack_samples

    def _steps_for(self, samples: float) -> int:
        """Returns the fewest steps for which readers are owed so many samples."""
        steps = samples / self._samples_per_insert
        return math.ceil(min(max(steps, 0), _MOST_STEPS))
