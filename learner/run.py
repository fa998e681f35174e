"""A learner's run: train in rounds, and between them check, log, save and evaluate.

A round is the updates that are made between two publications of the policy.
"""

import contextlib
import logging
import time
from pathlib import Path
from typing import Any, NamedTuple

from sluice_client.errors import ConfigError, Interrupted, WaitTimeout
from sluice_client.waiting import Wait
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.envs.task import Task
from sluice_core.once_log import OnceLog
from sluice_core.runs import checkpoints, config_history
from sluice_core.runs.checkpoints import Checkpoint

from .algorithms import registry
from .coordination.announcement import EndStatus
from .coordination.coordinator import Coordinator
from .progress import curriculum, curve
from .progress.counters import Progress
from .reporting import system_figures
from .reporting.evaluator import Evaluator
from .reporting.metrics import MetricsLog
from .reporting.throughput import ThroughputMeter
from .saving import state
from .saving.finite_check import FiniteCheck
from .saving.starts import count_start
from .trainer import Diverged
from .updates import chief
from .updates.devices import Devices
from .updates.peers import PeerLost, explain_lost_peer

_log = logging.getLogger("sluice")

_SYSTEM_FIGURES_INTERVAL_SECONDS = 5.0


class _Moment(NamedTuple):
    """A point in a run. Nothing has been collected or learnt between two that are equal."""

    position: int  # What the config's intervals count: see `Progress.position`.
    updates: int


class Run:
    """Carries a training run on from its latest checkpoint, until it ends or this process stops.

    Making one builds the algorithm, restores it, and claims the server; `train` does the rest. The
    caller holds the run folder's lock. When several learner processes share the updates, only the
    first of them, the chief, has a `Run`.

    Args:
        task: The config, with the environment's spaces.
        run_dir: The folder for checkpoints and metrics.
        coordinator: The link to the servers and the actors.
        devices: Where the updates are made.
        resumed: This run's latest checkpoint, if it has one.
        initial: Another run's checkpoint, if this one starts from its weights.

    Raises:
        ConfigError: The checkpoint does not suit the networks, or another learner has the server.
    """

    def __init__(
        self,
        task: Task,
        run_dir: Path,
        coordinator: Coordinator,
        devices: Devices,
        resumed: Checkpoint | None,
        initial: Checkpoint | None,
    ) -> None:
        self._task = task
        self._config = task.config
        self._run_dir = run_dir
        self._coordinator = coordinator
        self._peers = devices.peers
        self._trainer = registry.build(task, devices)
        self._progress = self._restore(resumed, initial)
        coordinator.refuse_rival()

        # The folder is untouched up to here, so a refusal leaves it as it was.
        self._start_number = count_start(run_dir, resumed)
        if self._progress.remaining(task.config) > 0:
            config_history.record(run_dir, task.config, self._start_number, resumed)
        self._metrics = MetricsLog(run_dir, self._start_number, self._progress.env_steps)
        self._metrics.write_hyperparameters(task.config)
        self._evaluator = Evaluator(run_dir, self._metrics.write_evaluation)
        self._throughput = ThroughputMeter(self._progress.env_steps, time.monotonic())
        self._losses: dict[str, float] = {}
        self._last_logged = self._moment()
        self._last_saved = self._moment()
        self._last_evaluated = self._moment()
        self._system_figures_logged_at = 0.0
        self._restored_cohorts = self._progress.cohorts
        self._once_log = OnceLog()

        curriculum.advance(self._progress, task.config)
        coordinator.begin(self._progress, self._start_number)
        coordinator.track_flush_intervals(run_dir)
        if resumed is None:
            self._save()
        else:
            self._checkpoint = resumed.path
            checkpoints.set_aside_after(run_dir, resumed)
            self._report_resume(resumed)

    def train(self) -> None:
        """Blocks until the run is over, and tells the other roles how it ended.

        It saves a checkpoint at the end, and before it raises any of these but `Diverged`.

        Raises:
            Diverged: A loss or a weight is not finite.
            Interrupted: A stop was requested.
            WaitTimeout: No server answers.
            ConfigError: A server runs something else, or another learner has taken it.
            PeerLost: Another process of this learner has gone.
        """
        with self._evaluator:
            try:
                self._train_all_rounds()
                self._save_and_log_last()
                self._evaluate_last()
            except Diverged:
                self._announce_end("failed")
                raise
            except (Interrupted, WaitTimeout, ConfigError, PeerLost):
                self._save_and_log_last()
                self._announce_end("stopped")
                raise
        self._announce_end("done")

    def _train_all_rounds(self) -> None:
        """Runs the algorithm's loop, which yields its losses after each round of updates."""
        check_finite = FiniteCheck(self._trainer.weights)
        rounds = self._trainer.train(self._coordinator, self._progress)
        with contextlib.closing(rounds), explain_lost_peer(self._peers):
            if self._peers is not None:
                chief.send_start(self._peers, self._config, state.all_variables(self._trainer))
            for losses in rounds:
                if losses:
                    check_finite(losses)
                    self._losses = losses
                # At the run's end a last few updates may follow, so saving waits for those.
                if self._progress.remaining(self._config) > 0:
                    self._do_what_is_due()

    def _do_what_is_due(self) -> None:
        learner = self._config.learner
        curriculum.advance(self._progress, self._config)
        if self._is_due(learner.log_interval, self._last_logged):
            self._log_metrics()
        if self._is_due(learner.checkpoint_interval, self._last_saved):
            self._save()
        self._evaluator.poll()
        if self._evaluator.is_idle and self._is_due(learner.eval_interval, self._last_evaluated):
            self._begin_evaluation()

    def _is_due(self, interval: int, last_done: _Moment) -> bool:
        """Whether the run has passed a multiple of `interval` since then. 0 means never."""
        if interval <= 0:
            return False
        return self._moment().position // interval > last_done.position // interval

    def _moment(self) -> _Moment:
        return _Moment(self._progress.position(self._config), self._progress.updates)

    def _save(self) -> None:
        self._last_saved = self._moment()
        replay_steps = self._coordinator.table_steps(TRAINING_TABLE)
        self._checkpoint = state.save(
            self._run_dir,
            self._task,
            self._trainer,
            self._progress,
            self._start_number,
            replay_steps,
        )

    def _log_metrics(self) -> None:
        progress = self._progress
        values: dict[str, Any] = {
            "env_steps": progress.env_steps,
            "updates": progress.updates,
            "mean_return": curve.mean_return(progress),
            "steps_per_second": self._throughput.measure(progress.env_steps, time.monotonic()),
            "actors": len(self._coordinator.actors),
            "replay_steps": self._coordinator.table_steps(TRAINING_TABLE),
            "dropped_steps": progress.dropped_steps,
        }
        if self._task.env.randomize.curriculum:
            values["stage"] = progress.stage
        self._metrics.write(values | self._info_metrics() | self._losses)
        if time.monotonic() - self._system_figures_logged_at >= _SYSTEM_FIGURES_INTERVAL_SECONDS:
            self._system_figures_logged_at = time.monotonic()
            self._metrics.plot(progress.env_steps, system_figures.collect(self._coordinator))
        self._last_logged = self._moment()

    def _info_metrics(self) -> dict[str, float | None]:
        """Returns the means of the numbers from `info`, and warns of any that do not arrive."""
        means = curve.mean_metrics(self._progress, self._task.env)
        has_new_episodes = self._progress.cohorts != self._restored_cohorts
        for name, mean in means.items():
            if mean is None and has_new_episodes:
                self._once_log.warn(
                    "None of the latest episodes has a value for %s. If no actor's log says why, "
                    "give the actors the same env.info_metrics, and upgrade them and the server.",
                    name,
                    about=name,
                )
        return means

    def _begin_evaluation(self) -> None:
        if self._moment() != self._last_saved:
            self._save()
        self._evaluator.begin(self._checkpoint)
        self._last_evaluated = self._moment()

    def _save_and_log_last(self) -> None:
        if self._moment() != self._last_saved:
            self._save()
            _log.info("Saved step %d as %s.", self._progress.env_steps, self._checkpoint)
        if self._moment() != self._last_logged:
            self._log_metrics()

    def _evaluate_last(self) -> None:
        """Blocks until the final weights have been evaluated, if the run evaluates at all."""
        wait = Wait("the last evaluation", stop=self._coordinator.stop, quiet_seconds=15.0)
        self._evaluator.await_idle(wait)
        if self._config.learner.eval_interval and not self._metrics.has_evaluated(self._progress):
            self._begin_evaluation()
            self._evaluator.await_idle(wait)

    def _announce_end(self, status: EndStatus) -> None:
        self._coordinator.end(status)
        if self._peers is not None:
            chief.send_end(self._peers, status)

    def _restore(self, resumed: Checkpoint | None, initial: Checkpoint | None) -> Progress:
        """Loads the checkpoints that there are into the algorithm, and returns the counters."""
        progress = Progress() if resumed is None else state.resume(resumed, self._trainer)
        # The config may have fewer stages than when the checkpoint was saved.
        progress.stage = min(progress.stage, len(self._task.env.randomize.curriculum))
        if initial is not None:
            state.start_from(initial, self._trainer)
            _log.info("Starting from the weights of %s.", initial.path)
        return progress

    def _report_resume(self, resumed: Checkpoint) -> None:
        config = self._config
        coordinator = self._coordinator
        _log.info("Resuming from step %d, %s.", self._progress.env_steps, resumed.path)
        config_history.report_changes(resumed, config)
        expected_steps = min(resumed.state["replay_steps"], config.replay.capacity_steps)
        found_steps = coordinator.table_steps(TRAINING_TABLE)
        all_shards_serve = len(coordinator.servers) == len(coordinator.shards.connections)
        if not config.read_once and all_shards_serve and found_steps < expected_steps / 2:
            _log.warning(
                "Saved replay is missing: the server has %d steps, and had %d.",
                found_steps,
                expected_steps,
            )
        if self._progress.remaining(config) <= 0:
            _log.info(
                "That is the end of this run, so its saved config stays as it is. "
                "Raise --max_steps to train further."
            )
