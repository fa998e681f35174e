"""Runs the server and the learner in the test's own process, where it can look inside them."""

import contextlib
import threading

import tensorflow as tf

from learner import run
from learner.coordination.coordinator import Coordinator
from learner.updates.devices import Devices
from sluice import ReplayServer
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.resuming import starting_points
from sluice_core.runs import checkpoints
from tests.support import processes


def task_of(config):
    """The `Task` of a config that is given as a dict, a path or a preset's name."""
    return make_task(loader.load(config))


@contextlib.contextmanager
def learner_on(address, run_dir, config):
    """Yields a learner that is ready to train, and that is stopped if the test takes too long."""
    task = task_of(config)
    run_dir.mkdir(exist_ok=True)
    with Coordinator(task, address, threading.Event()) as coordinator:
        deadline = threading.Timer(processes.PATIENCE_SECONDS, coordinator.stop.set)
        deadline.start()
        try:
            points = starting_points(run_dir, task)
            yield run.Run(
                task, run_dir, coordinator, Devices(tf.distribute.get_strategy()), *points
            )
        finally:
            deadline.cancel()


@contextlib.contextmanager
def system(run_dir, config):
    """Yields a learner and its server, with actor processes that must succeed in the end."""
    flag = processes.config_flag(run_dir.parent, config)
    with (
        ReplayServer(config, run_dir=run_dir) as server,
        processes.role("actors", flag, f"--server_address={server.address}") as actors,
        learner_on(server.address, run_dir, config) as learner,
    ):
        yield learner, server
        assert "pending items" not in actors.succeeds().output


def train(run_dir, config):
    """Trains to the end, and returns the latest checkpoint."""
    with system(run_dir, config) as (learner, _):
        learner.train()
    return checkpoints.latest(run_dir)
