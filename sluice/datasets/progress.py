"""Counts the steps of an export or an import as it goes."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator

import numpy as np

from sluice_client.errors import Interrupted

from .steps import Steps, ends_episode

_log = logging.getLogger("sluice")

_REPORT_SECONDS = 10.0


class Progress:
    """Counts the steps of a long job, logs the count now and then, and ends the job at Ctrl-C.

    Args:
        verb: Begins the log line, as in "Wrote 1,000 steps so far."
        stop: Is set when the user asks the command to stop.
    """

    def __init__(self, verb: str, stop: threading.Event) -> None:
        self.steps = 0
        self.episodes = 0
        self._verb = verb
        self._stop = stop
        self._reported_at = time.monotonic()

    def add(self, steps: int) -> None:
        """Counts that many more steps. Raises `Interrupted` if the job has been asked to stop."""
        if self._stop.is_set():
            raise Interrupted
        self.steps += steps
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._reported_at = time.monotonic()
            _log.info("%s %s steps so far.", self._verb, f"{self.steps:,}")

    def follow(self, batches: Iterable[Steps]) -> Iterator[Steps]:
        """Yields the batches unchanged, and counts their steps and episodes as they pass."""
        for steps in batches:
            self.add(len(steps["rewards"]))
            self.episodes += np.count_nonzero(ends_episode(steps))
            yield steps
