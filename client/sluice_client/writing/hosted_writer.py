"""Keeps a writer safe in a user's process, which may fork, and may end without closing it."""

import logging
import threading
from typing import Generic, TypeVar

from sluice_client.errors import ConfigError, SluiceError, WaitTimeout
from sluice_client.host_process.exit_hook import CAN_START_THREADS_AT_EXIT, ExitHook
from sluice_client.host_process.forks import call_in_forked_child

from .row_writer import RowWriter

_log = logging.getLogger("sluice")
_Spec = TypeVar("_Spec")

_EXIT_SECONDS = 10.0
_CONNECT_SECONDS = 2.0
_ENDS_OF_WAITING = (KeyboardInterrupt, WaitTimeout)


class HostedWriter(Generic[_Spec]):
    """Holds this process's `RowWriter`, which its owner makes when the first row shows the layout.

    A writer that is still open at exit is closed then. A forked child leaves it to the parent, and
    starts with none. Any thread may call any method, and `_lock` lets only one `adopt` a writer.

    Args:
        owner_name: What an error calls the owner, such as "observer".
        waits_after_errors: Whether a `with` block that ends in the script's own error gives a
            server that is down the writer's whole time-out, and not just a few seconds.

    Attributes:
        opened: None until `adopt`. Then a pair: whatever the owner uses to turn its input into
            rows, and the writer.
    """

    _exit_hook: ExitHook  # It is set before `opened` is.

    def __init__(self, owner_name: str, *, waits_after_errors: bool = False) -> None:
        self.opened: tuple[_Spec, RowWriter] | None = None
        self._owner_name = owner_name
        self._waits_after_errors = waits_after_errors
        self._is_closed = False
        self._lock = threading.RLock()  # If an interrupt leaves it held, its thread can go on.
        call_in_forked_child(self, HostedWriter._leave_writer_to_parent)

    def check_not_closed(self) -> None:
        """Raises `ConfigError` after `close`."""
        if self._is_closed:
            raise ConfigError(f"The {self._owner_name} has been closed.")

    def adopt(self, spec: _Spec, writer: RowWriter) -> tuple[_Spec, RowWriter]:
        """Takes a writer that has not been used, unless another thread was first.

        Returns what `opened` then is. Raises `ConfigError` after `close`.
        """
        with self._lock:
            self.check_not_closed()
            if self.opened is None:
                self._exit_hook = ExitHook(self._close_at_exit)
                self.opened = (spec, writer)
            opened = self.opened
        if not CAN_START_THREADS_AT_EXIT:
            opened[1].connect(_CONNECT_SECONDS)
        return opened

    def flush(self) -> None:
        """Waits until readers can have every row so far, and raises as `RowWriter.append` does."""
        if self.opened is not None:
            _, writer = self.opened
            writer.make_available(wait=True)

    def close(self, timeout_seconds: float | None = None) -> None:
        """Does as `RowWriter.close` does, if there is a writer, and refuses any later one."""
        self._is_closed = True
        if self.opened is None:
            return
        _, writer = self.opened
        try:
            writer.close(timeout_seconds)
        finally:
            if not writer.is_delivering:
                self._exit_hook.cancel()

    def leave_context(self, error_type: object) -> None:
        """Closes it at the end of a `with` block, without hiding an error that ended the block."""
        if not isinstance(error_type, type):
            self.close()
        elif self._waits_after_errors and not issubclass(error_type, _ENDS_OF_WAITING):
            self._close_quietly(timeout_seconds=None)
        else:
            self._close_quietly(_EXIT_SECONDS)

    def _close_at_exit(self) -> None:
        """Gives the readers of a full buffer the writer's whole time-out to take its last rows."""
        writer = None if self.opened is None else self.opened[1]
        if writer is not None and writer.is_paced:
            writer.limit_outages(_EXIT_SECONDS)
            self._close_quietly(timeout_seconds=None)
        else:
            self._close_quietly(_EXIT_SECONDS)

    def _close_quietly(self, timeout_seconds: float | None) -> None:
        try:
            self.close(timeout_seconds)
        except SluiceError as error:
            _log.warning("The last steps may not have been written. %s", error)

    def _leave_writer_to_parent(self) -> None:
        self._lock = threading.RLock()
        self.opened = None
