"""The learner's loop: train, check, log, evaluate and save."""

import collections
import contextlib
import logging
import time
from pathlib import Path
from typing import Literal

from sluice_client.errors import ConfigError, Interrupted, WaitTimeout
from sluice_client.waiting import Wait
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.envs.task import Task
from sluice_core.runs import checkpoints
from sluice_core.runs.checkpoints import Checkpoint
from sluice_core.runs.resuming import save_config

from .algorithms import registry
from .coordination.coordinator import Coordinator
from .progress import curriculum, curve
from .progress.counters import Progress
from .reporting.evaluator import Evaluator
from .reporting.metrics import MetricsLog
from .saving import state
from .trainer import Diverged
from .updates import chief
from .updates.devices import Devices
from .updates.peers import PeerLost, explain_lost_peer

_log = logging.getLogger("sluice")


class Run:
    """One start of the chief learner on a run folder, whose lock the caller holds."""

    def __init__(
        self,
        task: Task,
        run_dir: Path,
        coordinator: Coordinator,
        devices: Devices,
        resumed: Checkpoint | None,
        initial: Checkpoint | None,
    ) -> None:
        self._task, self._run_dir, self._coordinator = task, run_dir, coordinator
        self._trainer, self._peers = registry.build(task, devices), devices.peers
        self._progress = Progress() if resumed is None else state.resume(resumed, self._trainer)
        self._progress.stage = min(self._progress.stage, len(task.env.randomize.curriculum))
        if initial is not None:
            state.start_from(initial, self._trainer)
            _log.info("Starting from the weights of %s.", initial.path)
        coordinator.refuse_rival()
        # The folder is untouched up to here, so a refusal leaves it as it was.
        self._start = state.count_start(run_dir, resumed)
        save_config(run_dir, task.config)
        self._metrics = MetricsLog(run_dir, self._start, self._progress.env_steps)
        self._evaluator = Evaluator(run_dir, task.config, self._metrics.write_evaluation)
        self._losses: dict[str, float] = {}
        self._logged = self._saved = self._evaluated = self._now()
        self._history = collections.deque([(time.monotonic(), self._progress.env_steps)])
        curriculum.advance(self._progress, task.config)
        coordinator.begin(self._progress, self._start)
        if resumed is None:
            self._save()
        else:
            self._checkpoint = resumed.path
            checkpoints.set_aside_after(run_dir, resumed)
            self._report_resume(resumed)

    def train(self) -> None:
        """Saves on every way out but divergence, and tells the other roles which it was."""
        algorithm, peers = self._trainer, self._peers
        rounds = algorithm.train(self._coordinator, self._progress)
        with self._evaluator:
            try:
                with contextlib.closing(rounds), explain_lost_peer(peers):
                    if peers is not None:
                        chief.send_start(
                            peers, self._task.config, algorithm.weights | algorithm.training_state
                        )
                    for losses in rounds:
                        self._after_round(losses)
                self._finish()
                self._evaluate_last()
            except Diverged:
                self._end("failed")
                raise
            except (Interrupted, WaitTimeout, ConfigError, PeerLost):
                self._finish()
                self._end("stopped")
                raise
        self._end("done")

    def _now(self) -> tuple[int, int]:
        return self._progress.position(self._task.config), self._progress.updates

    def _is_due(self, interval: int, last: tuple[int, int]) -> bool:
        return interval > 0 and self._now()[0] // interval > last[0] // interval

    def _after_round(self, losses: dict[str, float]) -> None:
        if losses:
            state.check_finite(self._trainer, losses)
            self._losses = losses
        config = self._task.config
        if self._progress.remaining(config) <= 0:
            return  # A last few updates may follow, and then `_finish`.
        curriculum.advance(self._progress, config)
        if self._is_due(config.learner.log_interval, self._logged):
            self._write_metrics()
        if self._is_due(config.learner.checkpoint_interval, self._saved):
            self._save()
        if self._evaluator.is_free() and self._is_due(
            config.learner.eval_interval, self._evaluated
        ):
            self._evaluate()

    def _finish(self) -> None:
        if self._now() != self._saved:
            self._save()
            _log.info("Saved step %d as %s.", self._progress.env_steps, self._checkpoint)
        if self._now() != self._logged:
            self._write_metrics()

    def _end(self, status: Literal["stopped", "done", "failed"]) -> None:
        self._coordinator.end(status)
        if self._peers is not None:
            chief.send_end(self._peers, status)

    def _evaluate(self) -> None:
        if self._now() != self._saved:
            self._save()
        self._evaluator.begin(self._checkpoint)
        self._evaluated = self._now()

    def _evaluate_last(self) -> None:
        wait = Wait("the last evaluation", stop=self._coordinator.stop, quiet_seconds=15.0)
        self._evaluator.finish(wait)
        if self._task.config.learner.eval_interval and not self._metrics.has_evaluated(
            self._progress
        ):
            self._evaluate()
            self._evaluator.finish(wait)

    def _save(self) -> None:
        self._saved, replay_steps = self._now(), self._coordinator.table_steps(TRAINING_TABLE)
        self._checkpoint = state.save(
            self._run_dir, self._task, self._trainer, self._progress, self._start, replay_steps
        )

    def _write_metrics(self) -> None:
        progress, coordinator, now = self._progress, self._coordinator, time.monotonic()
        # Steps arrive in bursts, so a rate over less than a second would be a spike.
        while len(self._history) > 1 and now - self._history[1][0] >= 1.0:
            self._history.popleft()
        rate = (progress.env_steps - self._history[0][1]) / (now - self._history[0][0])
        self._metrics.write(
            {
                "env_steps": progress.env_steps,
                "updates": progress.updates,
                "mean_return": curve.mean_return(progress),
                "steps_per_second": rate,
                "actors": len(coordinator.actors),
                "replay_steps": coordinator.table_steps(TRAINING_TABLE),
                "dropped_steps": progress.dropped_steps,
                **({"stage": progress.stage} if self._task.env.randomize.curriculum else {}),
                **self._losses,
            }
        )
        self._metrics.write_system(progress.env_steps, coordinator)
        self._logged = self._now()
        self._history.append((now, progress.env_steps))

    def _report_resume(self, resumed: Checkpoint) -> None:
        config, coordinator = self._task.config, self._coordinator
        _log.info("Resuming from step %d, %s.", self._progress.env_steps, resumed.path)
        had = min(resumed.state["replay_steps"], config.replay.capacity_steps)
        has = coordinator.table_steps(TRAINING_TABLE)
        all_serve = len(coordinator.servers) == len(coordinator.shards.connections)
        if not config.read_once and all_serve and has < had / 2:
            _log.warning("Saved replay is missing: the server has %d steps, and had %d.", has, had)
        if self._progress.remaining(config) <= 0:
            _log.info("That is the end of this run. Raise --max_steps to train further.")
