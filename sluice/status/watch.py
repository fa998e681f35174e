"""Reports on a run again every second, for `sluice status --watch`."""

import collections
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sluice_client.errors import Interrupted, WaitTimeout

from .reading import Reading
from .report import compare

_INTERVAL_SECONDS = 1.0


def watch(
    first: Reading, read: Callable[[], Reading], window_seconds: int, stop: threading.Event
) -> Iterator[dict[str, Any]]:
    """Yields a report each second, with rates measured over the last `window_seconds`.

    It ends when the learner is done, a server that was stopping has gone, or `stop` is set. It
    raises `WaitTimeout` if a server goes without having said that it was stopping.
    """
    readings = collections.deque([first], maxlen=window_seconds + 1)
    while not stop.wait(_INTERVAL_SECONDS):
        try:
            readings.append(read())
        except Interrupted:
            return
        except WaitTimeout:
            if any(server.stopping for server in readings[-1].states):
                return
            raise
        report = compare(readings[0], readings[-1])
        yield report
        if report["learner"] and report["learner"]["status"] == "done":
            return
