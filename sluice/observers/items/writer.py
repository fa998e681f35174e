"""The caller's side of a `FlushingObserver`: it hands steps over, and decides how long to wait."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from sluice_client.errors import ConfigError, SluiceError, Unavailable, WaitTimeout
from sluice_client.host_process.exit_hook import ExitHook
from sluice_client.waiting import Wait

from .flush_rule import FlushRule
from .settings import ItemSettings
from .steps import Step, StepCopier
from .worker import Flush, ItemWorker

_log = logging.getLogger("sluice")

_CHECK_SECONDS = 0.1  # The longest that a wait blocks before it looks at its deadline again.
_EXIT_SECONDS = 10.0
_PATIENCE_SECONDS = 1.0  # How long a call first waits for a table that takes no items.
_PATIENCE_SHARE_OF_TIMEOUT = 0.25
_MAX_BACKLOG_BYTES = 256 << 20
_ARRAY_OVERHEAD_BYTES = 128


class ItemWriter:
    """Does the work of a `FlushingObserver`, from one `open` to the next `close`.

    It queues steps and flushes for an `ItemWorker`, and waits until the flushes are done. A wait
    that ends in a time-out or an interrupt changes nothing, as the worker goes on with the flush.
    A writer that is still open at exit closes itself.

    Threads: any thread may add steps, flush or close. There is no lock, since each hand-over to
    the worker is one atomic step.

    Args:
        timeout_seconds: How long to wait while the server confirms no items. None is for ever.

    Attributes:
        is_open: Whether the writer still takes steps, which it does until `close` is called.
    """

    def __init__(self, address: str, settings: ItemSettings, timeout_seconds: float | None) -> None:
        self.is_open = True
        self._timeout_seconds = timeout_seconds
        self._destination = f"{' and '.join(settings.tables)} at {address}"
        self._copier = StepCopier(stop_at_episode_end=settings.stop_at_episode_end)
        self._rule = FlushRule(settings)
        self._due_flush = Flush(is_done=True)  # The latest that `add` has asked for.
        self._put_off_flush = self._due_flush  # The latest that `add` has stopped waiting for.
        self._has_logged_full_table = False
        patience_seconds = _PATIENCE_SECONDS
        if timeout_seconds is not None:
            patience_seconds = min(patience_seconds, timeout_seconds * _PATIENCE_SHARE_OF_TIMEOUT)
        self._worker = ItemWorker(address, settings, patience_seconds)
        self._exit_hook = ExitHook(self._close_at_exit)

    def add(self, trajectory: Any) -> None:
        """Copies one step, and flushes if that is due. Raises `ValueError` once closed."""
        self._check_open()
        step = self._copier.copy(trajectory)
        self._worker.add(step)
        if not self.is_open and self._worker.take_back(step):  # It may be behind the last flush.
            self._check_open()
        is_due = self._rule.record_call(step.ending_envs)
        if is_due:
            self._due_flush = self._request(Flush())
        if step.ending_envs and self._worker.is_table_full:
            # TF-Agents' observer waits here too, so a rate limiter paces both alike.
            self._wait(self._due_flush, self._timeout_seconds)
        elif is_due:
            self._wait_unless_table_is_full(step)

    def flush(self) -> None:
        """Blocks until the server has confirmed every complete window.

        Raises `WaitTimeout` if that takes too long, another `SluiceError` if the server refuses an
        item, and `ValueError` once closed.
        """
        self._check_open()
        self._wait(self._request(Flush()), self._timeout_seconds)

    def end_episodes(self, *, write_cached_steps: bool) -> None:
        """Ends every environment's episode as `ItemBuffer.end_episodes` does, and flushes."""
        self._check_open()
        flush = Flush(ends_episodes=True, write_cached_steps=write_cached_steps)
        self._wait(self._request(flush), self._timeout_seconds)
        if flush.refusal is not None:
            raise flush.refusal

    def close(self) -> None:
        """Flushes, and closes the connection even if that fails. Does nothing once closed.

        After an interrupt the flush goes on, and another `close`, or the exit, waits for it.
        """
        self._close(self._timeout_seconds)

    def close_quietly(self) -> None:
        """Closes, but waits only a limited time, and logs a failure in place of raising it."""
        try:
            self._close(_EXIT_SECONDS)
        except SluiceError as error:
            _log.warning("The last items may not have been written. %s", error)

    def leave_closing_to_parent(self) -> None:
        """Keeps `close` from waiting, in a forked child, for a worker's thread that it lacks."""
        self._worker.is_abandoned = True

    def _close_at_exit(self) -> None:
        """Closes quietly, but first makes up for the waits that a full table has put off."""
        has_crashed = hasattr(sys, "last_value")  # Python sets it on an uncaught exception.
        if not has_crashed:
            self._wait_for_reader()
        self.close_quietly()

    def _wait_for_reader(self) -> None:
        """Waits for the flush that was put off. With no time-out, as long as the server answers."""
        while not self._put_off_flush.is_done and not self._worker.has_finished:
            try:
                self._wait(self._put_off_flush, self._timeout_seconds or _EXIT_SECONDS)
            except WaitTimeout:
                if self._timeout_seconds is not None or not self._worker.is_table_full:
                    return
            except SluiceError:  # Closing meets it again, and logs it.
                return

    def _close(self, timeout_seconds: float | None) -> None:
        self.is_open = False
        if self._worker.is_abandoned:
            return
        try:
            self._wait(self._request(Flush(is_last=True)), timeout_seconds)
        except SluiceError:
            self._worker.abandon()
            self._exit_hook.cancel()
            raise
        self._exit_hook.cancel()

    def _check_open(self) -> None:
        if not self.is_open:
            raise ConfigError("The observer has been closed. Call open() to use it again.")

    def _request(self, flush: Flush) -> Flush:
        self._worker.request(flush)
        self._rule.record_flush()
        return flush

    def _wait_unless_table_is_full(self, step: Step) -> None:
        """Waits for the flush that was due, but not for a reader, which may be this very thread."""
        step_bytes = sum(value.nbytes + _ARRAY_OVERHEAD_BYTES for value in step.values)

        def may_run_ahead() -> bool:
            has_room = self._worker.backlog * step_bytes < _MAX_BACKLOG_BYTES
            return self._worker.is_table_full and has_room

        flush = self._due_flush
        self._wait(flush, self._timeout_seconds, unless=may_run_ahead)
        if flush.is_done:
            return
        self._put_off_flush = flush
        if not self._has_logged_full_table:
            self._has_logged_full_table = True
            _log.warning(
                "A rate limiter holds back the items for %s, so the observer keeps them until a "
                "reader makes room. Call flush() to wait for that.",
                self._destination,
            )

    def _wait(
        self,
        flush: Flush,
        timeout_seconds: float | None,
        unless: Callable[[], bool] = lambda: False,
    ) -> None:
        """Blocks until the flush is done, or `unless()` is true.

        The time-out starts again at each confirmation.
        """
        worker = self._worker

        def is_over() -> bool:
            return flush.is_done or worker.has_finished or unless()

        def has_news() -> bool:
            return is_over() or worker.error is not None or worker.is_abandoned

        deliveries = worker.deliveries
        wait = self._begin_wait(timeout_seconds)
        while not worker.changed.wait_for(has_news, _CHECK_SECONDS):
            if worker.deliveries != deliveries:
                deliveries = worker.deliveries
                wait = self._begin_wait(timeout_seconds)
            wait.check()
        if worker.error is not None:
            raise worker.error
        if worker.is_abandoned and not flush.is_done:
            raise Unavailable(f"The observer was closed before {self._destination} took items.")

    def _begin_wait(self, timeout_seconds: float | None) -> Wait:
        return Wait(
            f"{self._destination} to take items",
            timeout_seconds=timeout_seconds,
            advice="The server is down, or a rate limiter is waiting for a reader.",
        )
