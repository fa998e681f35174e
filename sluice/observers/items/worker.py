"""The thread that makes a `FlushingObserver`'s steps into items, and delivers them."""

import collections
import dataclasses
import logging
import threading
import time

from sluice_client.interrupt_safe import AutoResetEvent, Notifier

from .batch import ItemBatch
from .buffer import ItemBuffer
from .sender import ItemSender
from .settings import ItemSettings
from .steps import Step

_log = logging.getLogger("sluice")

_IDLE_FLUSH_SECONDS = 1.0  # Items are sent this long after the last flush, even without a call.
_CHECK_SECONDS = 0.2  # The longest that a delivery blocks before it looks at its progress.
_RECONNECT_PAUSE_SECONDS = 0.02
_MIN_PATIENCE_SECONDS = 0.02


@dataclasses.dataclass(eq=False, kw_only=True)
class Flush:
    """A request to deliver the complete windows of all the steps before it."""

    ends_episodes: bool = False  # Every environment's episode ends first.
    write_cached_steps: bool = False  # As for `ItemBuffer.end_episodes`.
    is_last: bool = False  # The worker ends after it.
    is_awaited: bool = True  # A caller asked for it.
    # The worker sets these two.
    is_done: bool = False
    refusal: ValueError | None = None  # Why the episodes could not be ended.


class ItemWorker:
    """Works through a queue of steps and flushes, in order, in a thread of its own.

    Python raises `KeyboardInterrupt` only in the main thread. So with all the state here, and each
    task handed over in one atomic step, no interrupt can lose an item or send one twice.

    Threads: any thread may call the methods, which do not block, and read the attributes. The
    worker's thread owns the buffer and the sender. There is no lock.

    Args:
        patience_seconds: How long a server that answers may take no item before it counts as full.
            This halves each time, since a script that is its own reader waits that long in vain.

    Attributes:
        changed: Is notified when a flush is done, and when a flag or `error` is set.
        deliveries: How many times the server has confirmed some items.
        is_table_full: Whether the server answers but takes no items, as under a rate limiter.
        has_finished: Whether the last flush is done.
        is_abandoned: Whether `abandon` has been called.
        error: What ended the work, such as the server's refusal of an item.
    """

    def __init__(self, address: str, settings: ItemSettings, patience_seconds: float) -> None:
        self.changed = Notifier()
        self.deliveries = 0
        self.is_table_full = False
        self.has_finished = False
        self.is_abandoned = False
        self.error: Exception | None = None
        self._patience_seconds = patience_seconds
        self._buffer = ItemBuffer(settings)
        self._sender = ItemSender(address)
        self._tasks: collections.deque[Step | Flush] = collections.deque()
        self._wake_up = AutoResetEvent()
        self._flushed_at = time.monotonic()
        threading.Thread(target=self._run, name="sluice-flush", daemon=True).start()

    @property
    def backlog(self) -> int:
        """How many steps and flushes the worker has not come to."""
        return len(self._tasks)

    def add(self, step: Step) -> None:
        """Queues a step, which waits for the next flush."""
        self._tasks.append(step)

    def take_back(self, step: Step) -> bool:
        """Removes a step from the queue. Returns False if the worker has already taken it."""
        try:
            self._tasks.remove(step)
        except ValueError:
            return False
        return True

    def request(self, flush: Flush) -> None:
        """Queues a flush."""
        self._tasks.append(flush)
        self._wake_up.set()

    def abandon(self) -> None:
        """Ends the thread and the connection, whatever has not been delivered."""
        self.is_abandoned = True
        self._wake_up.set()
        self.changed.notify()
        self._sender.close()

    # The methods below run in the worker's thread.

    def _run(self) -> None:
        task = None
        try:
            while not (self.has_finished or self.is_abandoned):
                task = self._next_task()
                if isinstance(task, Step):
                    self._buffer.add(task)
                elif task is not None:
                    self._flush(task)
        except Exception as error:
            if self.is_abandoned:
                return
            self.error = error  # Every later flush raises it.
            self.changed.notify()
            if isinstance(task, Flush) and not task.is_awaited:
                _log.error("%s", error)

    def _next_task(self) -> Step | Flush | None:
        """Returns a task if there is one. Otherwise sleeps until there is, and returns None."""
        try:
            return self._tasks.popleft()
        except IndexError:
            seconds = self._flushed_at + _IDLE_FLUSH_SECONDS - time.monotonic()
        if not self._wake_up.wait(seconds):  # A script that never flushes may be waiting to read.
            self._tasks.append(Flush(is_awaited=False))
        return None

    def _flush(self, flush: Flush) -> None:
        if flush.ends_episodes:
            try:
                self._buffer.end_episodes(write_cached_steps=flush.write_cached_steps)
            except ValueError as refusal:
                flush.refusal = refusal
        self._flushed_at = time.monotonic()
        batch = self._buffer.take_batch()
        if batch is not None and not self._deliver(batch):
            return
        if flush.is_last:
            self._sender.close()
            self.has_finished = True
        flush.is_done = True
        self.changed.notify()

    def _deliver(self, batch: ItemBatch) -> bool:
        """Blocks until the batch is in its tables. Returns False if the work is abandoned first."""
        unconfirmed = None
        progressed_at = time.monotonic()
        was_table_full = False
        while not self._sender.try_to_deliver(batch, min(self._patience_seconds, _CHECK_SECONDS)):
            if self.is_abandoned:
                return False
            if self._sender.unconfirmed is None:
                self.is_table_full = False
                time.sleep(_RECONNECT_PAUSE_SECONDS)
            elif self._sender.unconfirmed != unconfirmed:
                if unconfirmed is not None:
                    self.deliveries += 1
                self.is_table_full = False
                progressed_at = time.monotonic()
            elif time.monotonic() - progressed_at >= self._patience_seconds:
                self._check_for_full_table()
                was_table_full |= self.is_table_full
                progressed_at = time.monotonic()
            unconfirmed = self._sender.unconfirmed
        self.is_table_full = False
        self.deliveries += 1
        if was_table_full:  # The reader has come, and may want the newest steps too.
            self._tasks.append(Flush(is_awaited=False))
        return True

    def _check_for_full_table(self) -> None:
        """Tells a full table from a server that is down, once items have not moved for a while."""
        if self.is_table_full:
            return
        unconfirmed = self._sender.unconfirmed
        if self._sender.is_server_answering() and self._sender.unconfirmed == unconfirmed:
            self.is_table_full = True
            self._patience_seconds = max(self._patience_seconds / 2, _MIN_PATIENCE_SECONDS)
            self.changed.notify()
