"""The learner's loop: train, check, log and save."""

import contextlib
import logging
import time
from pathlib import Path

import tensorflow as tf

from sluice_core import checkpoints, run_folder
from sluice_core.blocks import TRAINING_TABLE
from sluice_core.checkpoints import Checkpoint
from sluice_core.config import PpoConfig
from sluice_core.environments import Task
from sluice_core.errors import ConfigError, Interrupted, WaitTimeout

from . import state
from .algorithm import Algorithm, Diverged, Progress
from .coordinator import Coordinator
from .metrics import MetricsLog
from .ppo import Ppo
from .sac import Sac

_log = logging.getLogger("sluice")


def choose_device(wanted: str) -> str:
    gpus = [] if wanted == "cpu" else tf.config.list_physical_devices("GPU")
    if wanted == "gpu" and not gpus:
        raise ConfigError(
            "learner.device is gpu, but TensorFlow sees none. Check the driver and "
            "CUDA_VISIBLE_DEVICES, install tensorflow[and-cuda]==2.15.1, or set it to auto."
        )
    tf.config.set_visible_devices(gpus[:1], "GPU")
    if not gpus:
        return "the CPU" if wanted == "cpu" else "the CPU (TensorFlow sees no GPU)"
    tf.config.experimental.set_memory_growth(gpus[0], True)
    # With it, the actors' probabilities would differ from the learner's in the fourth digit.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return f"the GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name')})"


def build(task: Task) -> Algorithm:
    tf.keras.utils.set_random_seed(task.config.seed % 2**32)
    if isinstance(task.agent, PpoConfig):
        return Ppo(task, task.agent)
    return Sac(task, task.agent)


class Run:
    """One start of the learner on a run folder, whose lock the caller holds."""

    def __init__(
        self,
        task: Task,
        run_dir: Path,
        coordinator: Coordinator,
        resumed: Checkpoint | None,
        initial: Checkpoint | None,
    ) -> None:
        self._task, self._run_dir, self._coordinator = task, run_dir, coordinator
        _log.info("Training on %s.", choose_device(task.config.learner.device))
        self._algorithm = build(task)
        self._progress = Progress() if resumed is None else state.resume(resumed, self._algorithm)
        if initial is not None:
            state.start_from(initial, self._algorithm)
            _log.info("Starting from the weights of %s.", initial.path)
        coordinator.refuse_rival()
        # The folder is untouched up to here, so a refusal leaves it as it was.
        self._start = state.count_start(run_dir, resumed)
        run_folder.save_config(run_dir, task.config)
        self._metrics = MetricsLog(run_dir, self._start, self._progress.env_steps)
        self._losses: dict[str, float] = {}
        self._logged = self._saved = (self._progress.env_steps, self._progress.updates)
        self._logged_at = time.monotonic()
        if resumed is None:
            self._progress.server_steps = coordinator.server.total_steps
            self._save()
        else:
            checkpoints.set_aside_after(run_dir, resumed)
            self._report_resume(resumed)
        coordinator.begin(self._progress, self._start)

    def train(self) -> None:
        """Saves on every way out but divergence, and tells the other roles which it was."""
        try:
            with contextlib.closing(
                self._algorithm.train(self._coordinator, self._progress)
            ) as rounds:
                for losses in rounds:
                    self._after_round(losses)
        except Diverged:
            self._coordinator.end("failed")
            raise
        except (Interrupted, WaitTimeout, ConfigError):
            self._finish()
            self._coordinator.end("stopped")
            raise
        self._finish()
        self._coordinator.end("done")

    def _after_round(self, losses: dict[str, float]) -> None:
        if losses:
            state.check_finite(self._algorithm, losses)
            self._losses = losses
        steps, config = self._progress.env_steps, self._task.config.learner
        if steps >= config.max_steps:
            return  # A last few updates may follow, and then `_finish`.
        if steps // config.log_interval > self._logged[0] // config.log_interval:
            self._write_metrics()
        if steps // config.checkpoint_interval > self._saved[0] // config.checkpoint_interval:
            self._save()

    def _finish(self) -> None:
        now = (self._progress.env_steps, self._progress.updates)
        if now != self._saved:
            _log.info("Saved step %d as %s.", now[0], self._save())
        if now != self._logged:
            self._write_metrics()

    def _save(self) -> Path:
        self._saved = (self._progress.env_steps, self._progress.updates)
        replay_steps = self._coordinator.server.table_steps[TRAINING_TABLE]
        return state.save(
            self._run_dir, self._task, self._algorithm, self._progress, self._start, replay_steps
        )

    def _write_metrics(self) -> None:
        progress, server, now = self._progress, self._coordinator.server, time.monotonic()
        self._metrics.write(
            {
                "env_steps": progress.env_steps,
                "updates": progress.updates,
                "start": self._start,
                "mean_return": server.mean_return,
                "steps_per_second": (progress.env_steps - self._logged[0])
                / (now - self._logged_at),
                "actors": len(self._coordinator.actors),
                "replay_steps": server.table_steps[TRAINING_TABLE],
                "dropped_steps": progress.dropped_steps,
                **self._losses,
            }
        )
        self._logged, self._logged_at = (progress.env_steps, progress.updates), now

    def _report_resume(self, resumed: Checkpoint) -> None:
        config, steps = self._task.config, self._progress.env_steps
        _log.info("Resuming from step %d, %s.", steps, resumed.path)
        had = min(resumed.state["replay_steps"], config.replay.capacity_steps)
        has = self._coordinator.server.table_steps[TRAINING_TABLE]
        if not config.read_once and has < had / 2:
            _log.warning("Saved replay is missing: the server has %d steps, and had %d.", has, had)
        if steps >= config.learner.max_steps:
            _log.info("That is the end of this run. Raise --max_steps to train further.")
