"""Real actor processes, with the server and the learner in this process to look inside them."""

import contextlib
import threading

import tensorflow as tf

from learner import run
from learner.coordination.coordinator import Coordinator
from learner.updates.devices import Devices
from sluice import ReplayServer
from sluice_core.config import loader
from sluice_core.envs.task import describe
from sluice_core.runs import checkpoints
from sluice_core.runs.resuming import starting_points
from tests.support import processes


def task_of(config):
    return describe(loader.load(config))


@contextlib.contextmanager
def learner_on(address, run_dir, config):
    """A learner that is ready to train."""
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
    """That learner and its server, with actors that must have ended well on the way out."""
    flag = processes.config_flag(run_dir.parent, config)
    with (
        ReplayServer(config, run_dir=run_dir) as server,
        processes.role("actors", flag, f"--server_address={server.address}") as actors,
        learner_on(server.address, run_dir, config) as learner,
    ):
        yield learner, server
        assert "pending items" not in actors.succeeds().output


def train(run_dir, config):
    with system(run_dir, config) as (learner, _):
        learner.train()
    return checkpoints.latest(run_dir)
