"""The actor's loop: act, step and write, as far as the learner grants."""

import logging
import os
import socket
import threading

import numpy as np

from sluice_core import control
from sluice_core.config import SHARED_KEYS
from sluice_core.connection import Connection
from sluice_core.control import Agreement, Grant
from sluice_core.environments import Task
from sluice_core.errors import SluiceError
from sluice_core.waiting import Wait

from .env_batch import EnvBatch
from .learner_feed import LearnerFeed
from .row_writer import RowWriter
from .watchdog import Watchdog

_log = logging.getLogger("sluice")

_CLOSE_SECONDS = 15.0


def connect(task: Task, connection: Connection, stop: threading.Event) -> LearnerFeed:
    """Blocks until the server is up, and refuses one that runs something else."""
    config = task.config
    state = control.await_server(connection, config.connect_timeout_seconds, stop)
    Agreement(connection.address, config.settings(SHARED_KEYS), task.layout).check(state)
    return LearnerFeed(connection, config.connect_timeout_seconds, stop)


def collect(task: Task, address: str, stop: threading.Event) -> None:
    """Returns when the learner is done. Raises `Interrupted`, after flushing, when stopped."""
    config = task.config
    with Connection(address) as connection:
        feed = connect(task, connection, stop)
        writer = RowWriter(
            address,
            task.layout,
            config.actors.envs_per_actor,
            flush_interval=config.actors.flush_interval,
            timeout_seconds=config.connect_timeout_seconds,
            settings=config.settings(SHARED_KEYS),
            stop=stop,
        )
        try:
            with Watchdog(task.env.step_timeout_seconds, lambda: _close(writer)).running() as dog:
                _run(task, feed, writer, dog, stop)
        finally:
            _close(writer)


def _run(
    task: Task, feed: LearnerFeed, writer: RowWriter, watchdog: Watchdog, stop: threading.Event
) -> None:
    grant = _await_grant(feed, writer, 0, stop)
    if grant is None or feed.state is None:
        return
    writer.name = f"actor {grant.number} (process {os.getpid()} on {socket.gethostname()})"
    seeds = np.random.SeedSequence(task.config.seed, spawn_key=(feed.state.start, grant.number))
    env_seeds, noise_seeds = seeds.spawn(2)
    rng = np.random.default_rng(noise_seeds)
    with EnvBatch(task, env_seeds, writer.name, watchdog) as envs:
        while grant is not None and feed.policy is not None:
            for name, decided in feed.policy.act(envs.observations, rng).items():
                envs.columns[name][:] = decided
            envs.columns["policy_version"][:] = feed.policy_version
            episodes = envs.step(envs.columns["action"], grant.steps - envs.steps)
            writer.append(envs.kinds, envs.columns.values(), episodes)
            if envs.steps >= grant.steps or feed.stale or stop.is_set():
                grant = _await_grant(feed, writer, envs.steps, stop)


def _await_grant(
    feed: LearnerFeed, writer: RowWriter, steps: int, stop: threading.Event
) -> Grant | None:
    """A grant that allows more than `steps`, or None once the learner is done."""
    what = "the learner to allow more steps" if steps else "the learner to start"
    wait = Wait(what, stop=stop, quiet_seconds=60.0 if steps else 30.0)
    wait.check()
    while True:
        feed.refresh()
        if feed.done:
            return None
        grant = None if feed.state is None else feed.state.grants.get(writer.id)
        if grant is not None and grant.steps > steps:
            return grant
        writer.cut(wait=False)
        wait.pause()


def _close(writer: RowWriter) -> None:
    try:
        writer.close(_CLOSE_SECONDS)
    except SluiceError as error:
        if writer.unsaved_flushes:
            _log.warning("%d flushes may not have been saved. %s", writer.unsaved_flushes, error)
