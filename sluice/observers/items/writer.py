"""The writer that sends windows of steps to a Reverb server as items, many to a request."""

import atexit
import logging
import threading
import time
from typing import Any, Self

from sluice_client.errors import SluiceError

from .batch import ItemBatch
from .buffer import ItemBuffer
from .sender import ItemSender
from .settings import ItemSettings

_log = logging.getLogger("sluice")

_IDLE_FLUSH_SECONDS = 1.0  # Items are sent this long after the last flush, even without a call.
_IDLE_CHECK_SECONDS = 0.25
_IDLE_CONFIRM_SECONDS = 0.05
_EXIT_SECONDS = 10.0


class ItemWriter:
    """Does the work of a `FlushingObserver`, from one `open` to the next `close`.

    A flush takes the complete windows from the buffer as one batch of items, and blocks until the
    server has confirmed them. A writer that is still open at exit closes itself.

    Threads: any thread may add steps, flush or close, and the writer's own thread flushes when
    nobody else has. `_lock` guards the buffer, `_batch` and `_flushed_at`. It is never held while
    connecting or waiting for the server, so one thread's flush does not keep another from adding
    steps. Items stay in order, because a batch is taken only once the one before is confirmed.

    Args:
        timeout_seconds: How long to wait for each batch. None is for ever.
    """

    def __init__(self, address: str, settings: ItemSettings, timeout_seconds: float | None) -> None:
        self._timeout_seconds = timeout_seconds
        self._buffer = ItemBuffer(settings)
        self._sender = ItemSender(address, settings.tables)
        self._batch: ItemBatch | None = None  # The latest, which may still be under way.
        self._flushed_at = time.monotonic()
        self._closing = threading.Event()
        self._lock = threading.RLock()  # A signal handler may close in the middle of a call.
        threading.Thread(target=self._flush_when_idle, name="sluice-flush", daemon=True).start()
        atexit.register(self.close_quietly)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        """Whether the writer still takes steps, which it does until `close` is called."""
        return not self._closing.is_set()

    def add(self, trajectory: Any) -> None:
        """Copies one step, and flushes if that is due. Raises `ValueError` once closed."""
        with self._lock:
            self._check_open()
            self._buffer.add(trajectory)
            is_flush_due = self._buffer.is_flush_due
        if is_flush_due:
            self._flush(self._timeout_seconds)

    def flush(self) -> None:
        """Blocks until the server has confirmed every complete window.

        Raises `WaitTimeout` if that takes too long, another `SluiceError` if the server refuses an
        item, and `ValueError` once closed.
        """
        self._check_open()
        self._flush(self._timeout_seconds)

    def end_episodes(self, *, write_cached_steps: bool) -> None:
        """Ends every environment's episode as `ItemBuffer.end_episodes` does, and flushes."""
        with self._lock:
            self._check_open()
            self._buffer.end_episodes(write_cached_steps=write_cached_steps)
        self._flush(self._timeout_seconds)

    def close(self) -> None:
        """Flushes, and closes the connection even if that fails. Does nothing once closed."""
        self._close(self._timeout_seconds)

    def close_quietly(self) -> None:
        """Closes, but waits only a limited time, and logs a failure in place of raising it."""
        try:
            self._close(_EXIT_SECONDS)
        except SluiceError as error:
            _log.warning("The last items may not have been written. %s", error)

    def _close(self, timeout_seconds: float | None) -> None:
        with self._lock:  # So every step that was accepted is in the last flush.
            self._closing.set()
        if self._sender.closed:
            return
        with self._sender:
            try:
                self._flush(timeout_seconds)
            finally:
                atexit.unregister(self.close_quietly)

    def _check_open(self) -> None:
        if self._closing.is_set():
            raise ValueError("The observer has been closed. Call open() to use it again.")

    def _flush(self, timeout_seconds: float | None) -> None:
        self._sender.deliver(self._batch, timeout_seconds)
        # If another thread takes the next batch first, that batch has this thread's windows too.
        self._sender.deliver(self._next_batch(), timeout_seconds)

    def _next_batch(self) -> ItemBatch | None:
        """Returns the batch that is under way or, if none is, a new one from the buffer."""
        with self._lock:
            if self._batch is None or self._batch.is_confirmed:
                self._batch = self._buffer.take_batch()
                self._flushed_at = time.monotonic()
            return self._batch

    def _flush_when_idle(self) -> None:
        """Runs in the writer's thread, since a script that never flushes may be waiting to read."""
        while not self._closing.wait(_IDLE_CHECK_SECONDS):
            try:
                is_delivered = self._sender.try_to_deliver(self._batch, seconds=0)
                is_due = time.monotonic() - self._flushed_at >= _IDLE_FLUSH_SECONDS
                if is_delivered and is_due and self.is_open:
                    self._sender.try_to_deliver(self._next_batch(), _IDLE_CONFIRM_SECONDS)
            except SluiceError as error:  # The next flush raises it too.
                if self.is_open:
                    _log.error("%s", error)
                return
