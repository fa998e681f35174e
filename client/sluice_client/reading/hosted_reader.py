"""Keeps a reader safe in a user's process, which may fork, and may end without closing it."""

import threading
from collections.abc import Callable

import numpy as np

from sluice_client.host_process.exit_hook import ExitHook
from sluice_client.host_process.forks import call_in_forked_child

from .sequence_reader import SequenceReader


class HostedReader:
    """Holds this process's `SequenceReader`, and closes it at exit if it is still open then.

    A forked child leaves the reader and the sequences that it holds to the parent, and makes its
    own at first use. Any thread may use it, and `_opening` keeps two from making one each.

    Args:
        make_reader: Makes a reader that shuffles with the given generator. It is called at once.
        seed: Seeds the first generator. A child's has none, or all workers would shuffle alike.
        on_close: Is called before the reader is closed, also at exit.

    Attributes:
        is_closed: Whether `close` has been called.
    """

    def __init__(
        self,
        make_reader: Callable[[np.random.Generator], SequenceReader],
        seed: int | None,
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.is_closed = False
        self._make_reader = make_reader
        self._on_close = on_close
        self._opening = threading.Lock()
        self._reader: SequenceReader | None = None
        self._open(seed)
        call_in_forked_child(self, HostedReader._leave_reader_to_parent)

    def get(self) -> SequenceReader:
        """Returns this process's reader. In a child, the first call waits for the server."""
        if self._reader is not None:
            return self._reader
        with self._opening:
            return self._reader or self._open(seed=None)

    def close(self, count_unused: Callable[[], int] = lambda: 0) -> None:
        """Closes the reader as `SequenceReader.close` does, which ends every wait for a batch."""
        self.is_closed = True
        self._on_close()
        if self._reader is not None:
            self._reader.close(count_unused)
            self._exit_hook.cancel()

    def _open(self, seed: int | None) -> SequenceReader:
        reader = self._make_reader(np.random.default_rng(seed))
        self._exit_hook = ExitHook(self.close)
        self._reader = reader
        if self.is_closed:
            self.close()
        return reader

    def _leave_reader_to_parent(self) -> None:
        self._opening = threading.Lock()
        if not self.is_closed:
            self._reader = None
