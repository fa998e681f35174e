"""A thread that shows the other roles that the learner is alive, also during a long update."""

import contextlib
import threading
from collections.abc import Callable
from typing import Self

from sluice_client.errors import SluiceError

_INTERVAL_SECONDS = 0.5


class Heartbeat:
    """Calls `beat` twice a second in a thread of its own, from `start` until it is closed."""

    def __init__(self, beat: Callable[[], None]) -> None:
        self._beat = beat
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sluice-beat", daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Starts the thread. The first beat comes after one interval."""
        self._thread.start()

    def close(self) -> None:
        """Ends the thread. Blocks until a beat that is under way has returned."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._closed.wait(_INTERVAL_SECONDS):
            # The training thread meets a `SluiceError` too, and reports it. gRPC raises
            # `ValueError` once the connection has been closed.
            with contextlib.suppress(SluiceError, ValueError):
                self._beat()
