"""The command that runs a learner: `sluice learner`, or `python -m learner`.

TensorFlow takes seconds to import, so whatever needs it is imported only when it is first used.
By then the command has made every refusal that it can.
"""

import functools
import os
from typing import TYPE_CHECKING, Any

from sluice_core.config.schema import Config
from sluice_core.envs.task import Task, describe
from sluice_core.monitoring import prometheus
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import locks, run_folder
from sluice_core.runs.resuming import starting_points

from .coordination.coordinator import Coordinator
from .tensorflow_import import importing_tensorflow

if TYPE_CHECKING:
    from .run import Run
    from .updates.devices import Devices


def _define(flags: Flags) -> None:
    config_flags.add_config(flags, "max_steps", "num_actors", "seed", "connect_timeout")
    flags.add_server_addresses()
    flags.add(
        "run_dir",
        flag_types.path,
        "The folder for checkpoints and metrics. An earlier run resumes.",
    )
    flags.add_metrics_port()


def _run(flags: Flags, stop: StopRequest) -> int:
    config = config_flags.load_config(flags)
    address = ",".join(flags.required("server_address"))
    run_dir = flags.required("run_dir")

    # The first call imports TensorFlow and sets its devices up. Later calls return the same.
    get_devices = functools.cache(lambda: _choose_devices(config, stop))
    if config.agent is not None and not config.agent.policy_is_onnx:
        get_devices()  # Before the factory of a user's own agent starts TensorFlow.
    task = describe(config)
    share_cores(task)

    if os.environ.get("TF_CONFIG") and not get_devices().is_chief:
        _follow_chief(task, get_devices(), stop)
        return 0

    with locks.locked(run_dir / run_folder.LEARNER_LOCK, "learner"):
        points = starting_points(run_dir, task)
        # Under a supervisor the server is starting too, so waiting for it first would waste time.
        if stop.supervised or config.learner.device == "gpu":
            _import_run()
            get_devices()
        with (
            Coordinator(task, address, stop) as coordinator,
            prometheus.serving(flags.metrics_port, coordinator.figures),
        ):
            run_class = _import_run()
            run = run_class(task, run_dir, coordinator, get_devices(), *points)
            run.train()
    return 0


def share_cores(task: Task) -> None:
    """Gives each TensorFlow operation only half of the cores, if the networks are all dense layers.

    A perceptron's products are too small to split well, but several can run side by side. This has
    an effect only before TensorFlow starts.
    """
    if task.agent.has_only_dense_layers(task.observations):
        half_of_cores = max(len(os.sched_getaffinity(0)) // 2, 1)
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(half_of_cores))


def _choose_devices(config: Config, stop: StopRequest) -> "Devices":
    with importing_tensorflow():
        from .updates.devices import choose
    return choose(config, stop)


def _follow_chief(task: Task, devices: "Devices", stop: StopRequest) -> None:
    """Takes part in the updates that the chief of a cluster of learners leads, until it is done."""
    with importing_tensorflow():
        from .algorithms import registry
        from .updates import followers
    assert devices.peers is not None
    agent: Any = registry.build(task, devices)
    variables = agent.weights | agent.training_state
    followers.follow(devices.peers, task.config, agent.updater, variables, stop)


def _import_run() -> "type[Run]":
    with importing_tensorflow():
        from .run import Run
    return Run


COMMAND = cli.Command("Trains an agent on the experience in a replay server.", _define, _run)
