"""Reads batches in which each of several buffers has a fixed share."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sluice_client.batch import Batch
from sluice_client.errors import ConfigError
from sluice_client.host_process.exit_hook import ExitHook
from sluice_client.host_process.forks import call_in_forked_child
from sluice_client.wire.tables import config_key

from .buffer_reader import BufferReader
from .joining import BatchJoiner
from .shares import Shares, Split


@dataclasses.dataclass
class _Attempt:
    """One call of `take`."""

    is_running: bool = True


@dataclasses.dataclass(eq=False)
class _Draft:
    """A batch that has not been handed out."""

    counts: dict[str, int]  # How many examples it needs of each buffer that is in it.
    parts: dict[str, Any] = dataclasses.field(default_factory=dict)  # The batches taken so far.


class MixReader:
    """Does as a `BufferReader` does, with each batch made of a part from each of several buffers.

    The parts follow each other in the order of the shares. Each keeps its own keys, ages and
    weights, so a weight undoes the priorities within its buffer, and does not undo the shares.

    The parts of a batch that a time-out or an interrupt cuts short stay in a draft, which the next
    `take` completes. Any thread may use it, and so may a forked child. A draft belongs to the
    running attempt that has claimed it. `_lock` guards the claims, and is not held during a wait.

    Args:
        shares: The user's mapping from the names of buffers to numbers that add up to 1.
        open_buffer: Makes the reader of one buffer, given its name, `batch_size` and `seed`.
        batch_size: About how many examples each `take` asks for.
        seed: Seeds the shuffles.

    Raises:
        ConfigError: The shares are bad. It also raises whatever `open_buffer` does.
    """

    def __init__(
        self,
        shares: Mapping[Any, Any],
        open_buffer: Callable[..., BufferReader],
        *,
        batch_size: int,
        seed: int | None,
    ) -> None:
        self._shares = Shares(shares)
        self._readers: dict[str, BufferReader] = {}
        self._joiner: BatchJoiner | None = None
        self._lock = threading.Lock()
        self._drafts: dict[_Draft, _Attempt] = {}
        self._latest_split: Split | None = None
        self._handed_out: dict[str, int] = {}  # The counts of the last batch that `take` returned.
        self._is_closed = False
        sizes = self._shares.most_of(batch_size)
        seeds = np.random.SeedSequence(seed).generate_state(len(sizes)).tolist()
        with contextlib.ExitStack() as on_failure:
            for buffer, size, own_seed in zip(self._shares.buffers, sizes, seeds, strict=True):
                self._readers[buffer] = open_buffer(buffer, batch_size=size, seed=own_seed)
                on_failure.callback(self._readers[buffer].close)
            on_failure.pop_all()
        # It is made last, so it runs before the readers' own, which know nothing of the drafts.
        self._exit_hook = ExitHook(self.close)
        call_in_forked_child(self, MixReader._leave_drafts_to_parent)

    @property
    def can_drop_batches(self) -> bool:
        """Whether a batch can be thrown away without losing rows or upsetting a ratio."""
        return all(reader.can_drop_batches for reader in self._readers.values())

    def take(self, count: int) -> Batch | None:
        """Waits for a batch of `count` examples. Returns None once the reader has been closed.

        It waits for each buffer in turn, and raises `WaitTimeout` if one passes its time-out. It
        may then be called again. Raises `ConfigError` if the buffers' fields differ.
        """
        attempt = _Attempt()
        try:
            draft = self._claim_draft(attempt, count)
            for buffer, part_size in draft.counts.items():
                if draft.parts.get(buffer) is None:
                    # No call comes between taking and keeping, so no interrupt can.
                    draft.parts[buffer] = self._readers[buffer].take(part_size)
                if draft.parts[buffer] is None:
                    return None
            batch = self._join(draft.parts)
            if self._is_closed:  # The parts may have gone back to their queues.
                return None
            # No call may follow this, here or in a caller, as an interrupt would drop the batch.
            del self._drafts[draft]
            self._handed_out = draft.counts
            return batch
        finally:
            attempt.is_running = False

    def update_priorities(self, key: Any, priority: Any) -> None:
        """Queues new priorities for the examples with these keys, or raises a `ValueError`.

        Every prioritized buffer is given all the keys, and ignores those that are not its own.
        """
        prioritized = [reader for reader in self._readers.values() if reader.is_prioritized]
        if not prioritized:
            keys = " or ".join(config_key(buffer, "prioritized") for buffer in self._readers)
            raise ConfigError(f"No buffer of this mix has priorities. Set {keys} on the server.")
        for reader in prioritized:
            reader.update_priorities(key, priority)

    def close(self, count_unused: Callable[[], int] = lambda: 0) -> None:
        """Delivers the last priorities, closes the connections and ends every `take`.

        The parts that it has taken from a queue and not handed out go back there.

        Args:
            count_unused: Returns the size of the last batch that it handed out if that was never
                used, and otherwise 0. An unused batch's parts go back to their queues too.
        """
        self._is_closed = True
        still_open = iter(self._readers.items())
        self._close_readers(still_open, functools.cache(count_unused))
        self._exit_hook.cancel()

    def _claim_draft(self, attempt: _Attempt, count: int) -> _Draft:
        """Gives `attempt` the oldest draft of this size that was cut short, or else a new one."""
        with self._lock:
            for draft, owner in self._drafts.copy().items():
                # A draft that is no longer listed has been handed out since the copy was made.
                is_free = not owner.is_running and draft in self._drafts
                if is_free and sum(draft.counts.values()) == count:
                    self._drafts[draft] = attempt
                    return draft
            split = self._shares.split(count, self._latest_split)
            counts = zip(self._shares.buffers, split.counts, strict=True)
            draft = _Draft({buffer: size for buffer, size in counts if size})
            self._drafts[draft] = attempt
            self._latest_split = split
            return draft

    def _join(self, parts: dict[str, Batch]) -> Batch:
        if self._joiner is None:
            buffer, first = next(iter(parts.items()))
            self._joiner = BatchJoiner(buffer, first)
        return self._joiner.join(parts)

    def _close_readers(
        self, still_open: Iterator[tuple[str, BufferReader]], count_unused: Callable[[], int]
    ) -> None:
        def count_unused_of(buffer: str) -> int:
            # `count_unused` may wait for a `take` to end, and that may be waiting for any buffer.
            self._close_readers(still_open, count_unused)
            unused = self._handed_out.get(buffer, 0) if count_unused() else 0
            parts = [draft.parts.get(buffer) for draft in self._drafts.copy()]
            return unused + sum(len(part.key) for part in parts if part is not None)

        for buffer, reader in still_open:
            reader.close(functools.partial(count_unused_of, buffer))

    def _leave_drafts_to_parent(self) -> None:
        self._lock = threading.Lock()
        self._drafts = {}
