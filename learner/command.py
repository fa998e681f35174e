"""The command that runs a learner: `sluice learner`, or `python -m learner`.

`TF_CONFIG` may name several learner processes. The first is the chief, which reads replay,
publishes and saves. The others are its followers, which only compute their part of each update. A
learner on its own is a chief with no followers.

TensorFlow takes seconds to import, so whatever needs it is imported only when it is first used.
By then the command has made every refusal that it can.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast

from sluice_core import cuda_kernels
from sluice_core.config.schema import Config
from sluice_core.envs.task import Task, make_task
from sluice_core.monitoring import prometheus
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stderr_filter import filtered_stderr
from sluice_core.processes.stopping import StopRequest
from sluice_core.resuming import starting_points
from sluice_core.runs import locks, run_folder

from .coordination.coordinator import Coordinator
from .reporting.live_progress import showing_progress
from .tensorflow_import import importing_tensorflow

if TYPE_CHECKING:
    from .run import Run
    from .trainer import MultiDeviceTrainer
    from .updates.devices import Devices


def _define(flags: Flags) -> None:
    config_flags.add_config(flags, "max_steps", "num_actors", "seed", "connect_timeout")
    flags.add_server_addresses()
    flags.add(
        "run_dir",
        flag_types.absolute_path,
        "The folder for checkpoints and metrics. An earlier run resumes.",
    )
    flags.add_metrics_port()


def _run(flags: Flags, stop: StopRequest) -> int:
    if stop.supervised:  # The supervisor filters the output, and shows the progress.
        _learn(flags, stop, progress_output=None)
    else:
        with filtered_stderr() as unfiltered:
            _learn(flags, stop, progress_output=unfiltered)
    return 0


def _learn(flags: Flags, stop: StopRequest, progress_output: TextIO | None) -> None:
    saved_config = flags.run_dir / run_folder.CONFIG if flags.run_dir else None
    config = config_flags.load_run_config(flags, flags.run_dir, saved_config)
    address = ",".join(flags.required("server_address"))
    run_dir = flags.required("run_dir")
    tf_config = os.environ.get("TF_CONFIG", "")
    cuda_kernels.keep_compiled(run_dir / run_folder.CUDA_CACHE)

    # The first call imports TensorFlow and sets its devices up. Later calls return the same.
    get_devices = functools.cache(lambda: _choose_devices(config, tf_config, stop))
    if config.agent is not None and config.agent.is_user_defined:
        get_devices()  # `make_task` runs the user's code, after which it would be too late.
    task = make_task(config)
    share_cores(task)

    if tf_config and not get_devices().is_chief:
        _run_as_follower(task, get_devices(), stop)
    else:
        _run_as_chief(
            task, address, run_dir, flags.metrics_port, get_devices, stop, progress_output
        )


def _run_as_chief(
    task: Task,
    address: str,
    run_dir: Path,
    metrics_endpoint: prometheus.Endpoint | None,
    get_devices: Callable[[], "Devices"],
    stop: StopRequest,
    progress_output: TextIO | None,
) -> None:
    """Locks the run folder, connects to the servers, and trains until the run ends."""
    with locks.locked(run_dir / run_folder.LEARNER_LOCK, "learner"):
        resumed, initial = starting_points(run_dir, task)
        # Under a supervisor the server is starting too, so waiting for it first would waste time.
        if stop.supervised or task.config.learner.device == "gpu":
            _import_run()
            get_devices()
        with (
            Coordinator(task, address, stop) as coordinator,
            prometheus.serving(metrics_endpoint, coordinator.figures),
        ):
            run_class = _import_run()
            run = run_class(task, run_dir, coordinator, get_devices(), resumed, initial)
            with contextlib.ExitStack() as stack:
                if progress_output is not None:
                    display = showing_progress(
                        coordinator.figures, task.config.learner, progress_output
                    )
                    stack.enter_context(display)
                run.train()


def _run_as_follower(task: Task, devices: "Devices", stop: StopRequest) -> None:
    """Makes this process's part of each of the chief's updates, until the chief ends the run."""
    with importing_tensorflow():
        from .algorithms import registry
        from .saving import state
        from .updates import followers
    assert devices.peers is not None
    # Choosing the devices has refused any algorithm that trains on only one.
    trainer = cast("MultiDeviceTrainer", registry.build(task, devices))
    variables = state.all_variables(trainer)
    followers.follow(devices.peers, task.config, trainer.updater, variables, stop)


def share_cores(task: Task) -> None:
    """Gives each TensorFlow operation only half of the cores, if the networks are all dense layers.

    A perceptron's products are too small to split well, but several can run side by side. This has
    an effect only before TensorFlow starts.
    """
    if task.agent.has_only_dense_layers(task.observations):
        half_of_cores = max(len(os.sched_getaffinity(0)) // 2, 1)
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(half_of_cores))


def _choose_devices(config: Config, tf_config: str, stop: StopRequest) -> "Devices":
    with importing_tensorflow():
        from .updates.devices import choose
    return choose(config, tf_config, stop)


def _import_run() -> "type[Run]":
    with importing_tensorflow():
        from .run import Run
    return Run


COMMAND = cli.Command("Trains an agent on the experience in a replay server.", _define, _run)
