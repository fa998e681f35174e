"""Evaluates checkpoints in another process, while training goes on."""

import logging
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

from sluice_client.waiting import Wait
from sluice_core import evaluation
from sluice_core.envs import info_metrics
from sluice_core.evaluation.results import read_result
from sluice_core.processes import children

from .best_checkpoint import BestCheckpoint

_log = logging.getLogger("sluice")

_REPORTED_KEYS = ("env_steps", "updates", "mean_return", "std_return", "episodes")


class _Evaluation(NamedTuple):
    """An evaluation that has begun."""

    process: children.Child
    candidate: Path  # The copy of the checkpoint, into which the process writes its result.


class Evaluator:
    """Runs one evaluation at a time, and keeps the best checkpoint. Leaving it kills the process.

    Args:
        run_dir: The run folder.
        report: Gets each result, with whether it was the `best`, in the thread that calls `poll`.
    """

    def __init__(self, run_dir: Path, report: Callable[[dict[str, Any]], None]) -> None:
        self._best = BestCheckpoint(run_dir)
        self._report = report
        self._running: _Evaluation | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._running is not None:
            self._running.process.kill()
            shutil.rmtree(self._running.candidate, ignore_errors=True)

    @property
    def is_idle(self) -> bool:
        """Whether another evaluation may begin, as of the last `poll`."""
        return self._running is None

    def begin(self, checkpoint: Path) -> None:
        """Starts to evaluate a checkpoint, without waiting for the result. It must be idle."""
        candidate = self._best.copy_candidate(checkpoint)
        arguments = [f"--checkpoint={candidate}"]
        process = children.Child(
            "evaluation", evaluation.__name__, arguments, _log.info, max_restarts=0
        )
        self._running = _Evaluation(process, candidate)

    def poll(self) -> None:
        """Reports the evaluation if it has ended. One that failed is only logged."""
        if self._running is None:
            return
        process, candidate = self._running
        process.poll()
        if process.exit_code is None:
            return
        self._running = None
        if process.exit_code == 0:
            result = read_result(candidate)
            is_best = self._best.keep_if_best(candidate, result)
            reported = {key: result[key] for key in _REPORTED_KEYS}
            self._report(reported | info_metrics.among(result) | {"best": is_best})
        elif process.exit_code == -signal.SIGALRM:
            _log.warning("An evaluation hung (env.step_timeout_seconds). Training goes on.")
        elif process.failed:
            _log.warning("An evaluation failed. Training goes on.")
        shutil.rmtree(candidate, ignore_errors=True)

    def await_idle(self, wait: Wait) -> None:
        """Blocks until no evaluation is running, or `wait` raises."""
        self.poll()
        while not self.is_idle:
            wait.pause()
            self.poll()
