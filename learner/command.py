"""`python -m learner`."""

import functools
import gc
import importlib
import logging
import os
import warnings
from types import ModuleType
from typing import Any

from sluice_core import cli, environments, prometheus, run_folder, storage
from sluice_core.config_agents import CustomConfig
from sluice_core.images import choose_encoders
from sluice_core.stopping import StopRequest

from .coordinator import Coordinator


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
        return with_tensorflow("devices").choose(config, stop)

    if isinstance(config.agent, CustomConfig):
        devices()  # Before the factory starts TensorFlow.
    task = environments.describe(config)
    share_cores(task)
    if os.environ.get("TF_CONFIG") and not devices().is_chief:
        agent = with_tensorflow("agents").build_own(task, devices())
        variables = agent.weights | agent.training_state
        with_tensorflow("fit").follow(devices().peers, config, agent.fit, variables, stop)
        return 0
    with storage.locked(run_dir / run_folder.LEARNER_LOCK, "learner"):
        points = run_folder.starting_points(run_dir, task)
        # The server is starting too, so waiting for it first would waste time.
        if stop.supervised or config.learner.device == "gpu":
            with_tensorflow("run")
            devices()
        with (
            Coordinator(task, address, stop) as coordinator,
            prometheus.serving(metrics, coordinator.figures),
        ):
            with_tensorflow("run").Run(task, run_dir, coordinator, devices(), *points).train()
    return 0


def share_cores(task: environments.Task) -> None:
    """A perceptron's products are too small to split well, but several can run side by side."""
    agent = task.agent
    if not isinstance(agent, CustomConfig) and not choose_encoders(
        task.observations, agent.encoder
    ):
        half = max(len(os.sched_getaffinity(0)) // 2, 1)
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(half))


def with_tensorflow(module: str) -> ModuleType:
    """TensorFlow takes seconds to import, so every refusal that can comes before it."""
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.filterwarnings("ignore", category=SyntaxWarning)  # TF-Agents', with no bytecode.
    # The import makes half a million objects that all stay. Each collection would walk them.
    gc.disable()
    try:
        return importlib.import_module(f".{module}", __package__)
    finally:
        gc.freeze()
        gc.enable()


COMMAND = cli.Command("Trains an agent on the experience in a replay server.", _define, _run)
