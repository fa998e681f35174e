"""A user's script that writes numbered steps, catches errors, and never closes its observer.

Its arguments are a server's address and a folder for logs. SIGINT interrupts whatever call of
Sluice's is under way, SIGUSR1 makes it fork workers, and SIGTERM makes it return.
"""

import collections
import multiprocessing
import os
import secrets
import signal
import sys
import time
from pathlib import Path

import numpy as np

from sluice import BlockObserver

Step = collections.namedtuple("Step", ["step_type", "observation"])
Call = collections.namedtuple("Call", ["outcome", "time"])

WORKERS = 3
TIMEOUT_SECONDS = 2
_STEPS_IN_A_BURST = 10
_STEPS_OF_A_WORKER = 130


class Source:
    """Gives an observer steps that hold a random id and their number, and logs each call."""

    def __init__(self, observer, log_folder):
        self._observer = observer
        self._id = secrets.randbits(48)
        self._log = Path(log_folder, f"{os.getpid()}-{self._id}")
        self._given = 0
        self._is_in_sluice = False

    def write(self, count):
        with self._log.open("a", buffering=1) as log:
            for _ in range(count):
                self._given += 1
                step = Step(np.int32(1), np.int64([self._id, self._given]))
                outcome = self._attempt(self._observer, step)
                log.write(f"{outcome} {time.time():.3f}\n")

    def flush(self):
        self._attempt(self._observer.flush)

    def interrupt(self, *_):
        """Handles SIGINT. The script's own lines ignore it, so that its log is right."""
        if self._is_in_sluice:
            self._is_in_sluice = False
            raise KeyboardInterrupt

    def _attempt(self, call, *arguments):
        try:
            try:
                self._is_in_sluice = True
                call(*arguments)
            finally:
                self._is_in_sluice = False
        except KeyboardInterrupt:
            return "interrupted"
        except TimeoutError:
            return "timed_out"
        return "returned"


def logged_calls(log_folder):
    """Returns the `Call`s of each source in order, by its process and its id."""
    calls = {}
    for path in log_folder.iterdir():
        process_and_id = tuple(map(int, path.name.split("-")))
        lines = map(str.split, path.read_text().splitlines())
        calls[process_and_id] = [Call(outcome, float(seconds)) for outcome, seconds in lines]
    return calls


def _run_workers(observer, log_folder):
    def work():
        Source(observer, log_folder).write(_STEPS_OF_A_WORKER)

    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    print("workers done", flush=True)


def main(address, log_folder):
    observer = BlockObserver(address, flush_interval=4, timeout_seconds=TIMEOUT_SECONDS)
    source = Source(observer, log_folder)
    requests = set()
    signal.signal(signal.SIGINT, source.interrupt)
    for request in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(request, lambda number, _: requests.add(number))
    while signal.SIGTERM not in requests:
        if signal.SIGUSR1 in requests:
            requests.remove(signal.SIGUSR1)
            _run_workers(observer, log_folder)
        source.flush()
        source.write(_STEPS_IN_A_BURST)
        time.sleep(0.005)


if __name__ == "__main__":
    main(*sys.argv[1:])
