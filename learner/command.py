"""`python -m learner`."""

import functools
import os
from typing import TYPE_CHECKING, Any

from sluice_core.envs.task import Task, describe
from sluice_core.monitoring import prometheus
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import locks, run_folder
from sluice_core.runs.resuming import starting_points

from .coordination.coordinator import Coordinator
from .tensorflow_import import importing_tensorflow

if TYPE_CHECKING:
    from .run import Run


def _define(flags: cli.Flags) -> None:
    flags.add_config("max_steps", "num_actors", "seed", "connect_timeout")
    flags.add_servers()
    flags.add_text("run_dir", "The folder for checkpoints and metrics. An earlier run resumes.")
    flags.add_metrics_port()


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    config, address, run_dir = flags.load_config(), flags.address(), flags.folder()
    metrics = flags.metrics()

    @functools.cache
    def devices() -> Any:
        with importing_tensorflow():
            from .updates.devices import choose
        return choose(config, stop)

    if config.agent is not None and not config.agent.policy_is_onnx:
        devices()  # Before the factory starts TensorFlow.
    task = describe(config)
    share_cores(task)
    if os.environ.get("TF_CONFIG") and not devices().is_chief:
        with importing_tensorflow():
            from .algorithms import registry
            from .updates import followers
        agent: Any = registry.build(task, devices())
        variables = agent.weights | agent.training_state
        followers.follow(devices().peers, config, agent.updater, variables, stop)
        return 0
    with locks.locked(run_dir / run_folder.LEARNER_LOCK, "learner"):
        points = starting_points(run_dir, task)
        # The server is starting too, so waiting for it first would waste time.
        if stop.supervised or config.learner.device == "gpu":
            _import_run()
            devices()
        with (
            Coordinator(task, address, stop) as coordinator,
            prometheus.serving(metrics, coordinator.figures),
        ):
            _import_run()(task, run_dir, coordinator, devices(), *points).train()
    return 0


def _import_run() -> "type[Run]":
    with importing_tensorflow():
        from .run import Run
    return Run


def share_cores(task: Task) -> None:
    """A perceptron's products are too small to split well, but several can run side by side."""
    if task.agent.has_only_dense_layers(task.observations):
        half = max(len(os.sched_getaffinity(0)) // 2, 1)
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(half))


COMMAND = cli.Command("Trains an agent on the experience in a replay server.", _define, _run)
