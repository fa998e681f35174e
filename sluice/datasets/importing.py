"""Fills a buffer from a dataset, through a live server or in a run's folder.

The dataset is read twice: once to check all of it, and once to send it.
"""

import dataclasses
import itertools
import logging
import operator
import threading
from collections.abc import Callable
from pathlib import Path

from replay_server.durability import identity
from replay_server.saved_config import keep_config
from sluice.embedded_server import ReplayServer
from sluice_client.errors import ConfigError, Interrupted
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import TRAINING_TABLE, config_key
from sluice_core.algorithms.registry import agent_types
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs import goals
from sluice_core.envs.task import Task
from sluice_core.resuming import starting_points
from sluice_core.runs import locks, run_folder
from sluice_core.runs.config_history import save_config

from .checking import Dataset, check_episodes
from .progress import Progress
from .upload import Plan, Upload

_log = logging.getLogger("sluice")

# If a server in this process does not answer so soon, it has failed and will not be back.
_OWN_SERVER_TIMEOUT_SECONDS = 15.0
_ROW_SOURCES = {
    "nest": "a Writer's rows",
    "gymnasium": "an environment's steps",
    "trajectory": "TF-Agents' trajectories",
}


@dataclasses.dataclass(frozen=True)
class Import:
    """A dataset that has been checked, and the buffer that it is for.

    Attributes:
        buffer: The buffer's name.
        settings: The config values that the server must share, by key.
    """

    dataset: Dataset
    plan: Plan
    buffer: str
    settings: dict[str, str]


def check_config(config: Config) -> None:
    """Raises `ConfigError` if a run with this config could not learn from a dataset."""
    if config.read_once:
        on_policy = " or ".join(agent_types(lambda needs: needs.rollout_steps is not None))
        off_policy = " or ".join(agent_types(lambda needs: needs.rollout_steps is None))
        raise ConfigError(
            f"This config reads each step once (agent.type is {on_policy}, or replay.read_once is "
            "set), so it cannot learn from a dataset. "
            f"Use an off-policy agent, such as {off_policy}."
        )


def check_folder(run_dir: Path, config: Config, task: Task | None, buffer: str) -> None:
    """Raises `ConfigError` if the server, or a later `sluice train`, would refuse this folder.

    `task` is the config's, or None if it has no agent.
    """
    spec = replay_spec(config, task.layout if task else None)
    buffers = {each.name: each for each in spec.buffers}
    if buffer not in buffers:
        raise ConfigError(
            f"The config has no buffer {buffer!r}. It has {', '.join(buffers) or 'none'}. "
            "To add one, give --set replay.buffers.NAME={}."
        )
    wanted = buffers[buffer]
    _check_flow(
        buffer,
        is_queue=wanted.is_queue,
        read_once=wanted.read_once,
        has_ratio=wanted.samples_per_insert is not None,
    )
    if not wanted.journaled:
        raise ConfigError(
            "replay.save is false, so the folder would keep nothing. "
            "Remove that key, or fill a live server with --server_address."
        )
    try:
        locks.check_unlocked(run_dir / run_folder.SERVER_LOCK, "server")
    except ConfigError as error:
        raise ConfigError(f"{error} To fill a live server, give --server_address.") from None
    identity.check(run_dir / run_folder.REPLAY, spec)
    if task is not None:
        starting_points(run_dir, task, quiet=True)


def check_fits(dataset: Dataset, buffer: str, stored: Layout) -> None:
    """Raises `ConfigError` unless the dataset's rows are like those that the buffer holds."""
    if dataset.layout.alignment != stored.alignment:
        given = _ROW_SOURCES[dataset.layout.alignment]
        difference: str | None = f"it has {given}, and the buffer {_ROW_SOURCES[stored.alignment]}"
    else:
        difference = dataset.layout.difference(stored, "in the buffer")
    if difference is not None:
        raise ConfigError(
            f"{dataset.name} does not fit {buffer}: {difference}. Give another --buffer."
        )


def check_suits_agent(dataset: Dataset, task: Task, buffer: str, stop: threading.Event) -> None:
    """Raises `ConfigError` if the agent samples the buffer, but could not use the dataset."""
    config = task.config
    if buffer != TRAINING_TABLE and not config.replay.holds_demonstrations(buffer):
        return
    check_fits(dataset, buffer, task.layout)
    episode_steps = goals.longest_episode(config)
    if episode_steps is not None:
        spec = replay_spec(config, task.layout, episode_steps)
        limits = {each.name: each.max_episode_steps for each in spec.buffers}
        check_episodes(dataset, limits[buffer] or episode_steps, stop)


def fill_folder(run_dir: Path, config: Config, job: Import, stop: threading.Event) -> int:
    """Does as `fill_server`, with a server that runs in this process and saves to `run_dir`."""
    with ReplayServer(config, run_dir=run_dir) as server:
        if config.agent is None:
            keep_config(run_dir, config)
        elif not (run_dir / run_folder.CONFIG).exists():
            save_config(run_dir, config)
        return fill_server(server.address, job, _OWN_SERVER_TIMEOUT_SECONDS, stop)


def fill_server(address: str, job: Import, timeout_seconds: float, stop: threading.Event) -> int:
    """Sends the steps that the server does not have yet, and returns how many those were.

    Blocks until the server has them all. Raises `ConfigError` if the server is of another run or
    its buffer cannot take them, `WaitTimeout` if it does not answer for `timeout_seconds`, and
    `Interrupted` if `stop` is set.
    """
    layout = job.dataset.layout
    compatibility = CompatibilityCheck(address, job.settings, layout)
    with Connection(address, job.buffer) as connection:
        state = control.await_server(connection, timeout_seconds, stop)
    if state.block_format is not None and not job.settings:  # Settings explain a misfit better.
        check_fits(job.dataset, job.buffer, state.block_format.layout)
    compatibility.check(state)
    _check_flow(
        job.buffer,
        is_queue=state.flow.is_queue,
        read_once=state.read_once,
        has_ratio=state.flow.slack_samples is not None,
    )

    def open_upload(stream: int) -> Upload:
        writer = job.plan.writer_of(stream)
        return Upload(address, job.buffer, writer, layout, compatibility, timeout_seconds, stop)

    try:
        return _send_streams(job, open_upload, state, Progress("Sent", stop))
    except Interrupted:
        _log.info("Stopped. Without --again, the same command imports only the rest.")
        raise


def _send_streams(
    job: Import, open_upload: Callable[[int], Upload], state: ServerState, sent: Progress
) -> int:
    """Sends one stream after another, and returns how many of their steps were new."""
    streams = itertools.groupby(job.dataset.read(), operator.attrgetter("stream"))
    later_steps = job.plan.steps
    added = 0
    for stream, message_steps in enumerate(job.plan.message_steps):
        later_steps -= sum(message_steps)
        with open_upload(stream) as upload:
            earlier = upload.received_before()
            new_steps = sum(message_steps[earlier.sequence_number :])
            if not new_steps and earlier.durable == earlier.sequence_number:
                upload.finish(earlier.sequence_number + 1, sum(message_steps))
                sent.add(sum(message_steps))
                continue
            if new_steps and not added:
                _warn_of_eviction(state, job, new_steps + later_steps)
            messages = next(group for number, group in streams if number == stream)
            upload.send(messages, earlier.durable, sent)
            added += new_steps
    return added


def _check_flow(buffer: str, *, is_queue: bool, read_once: bool, has_ratio: bool) -> None:
    """Refuses a buffer that would not keep a dataset, or would have it wait for readers."""
    if is_queue or read_once:
        key = config_key(buffer, "queue" if is_queue else "read_once")
        raise ConfigError(f"{buffer} reads each step once. Unset {key}, or give another --buffer.")
    if has_ratio:
        raise ConfigError(
            f"{buffer} would make the import wait for its readers. "
            f"Unset {config_key(buffer, 'samples_per_insert')}, or give another --buffer."
        )


def _warn_of_eviction(state: ServerState, job: Import, new_steps: int) -> None:
    total_steps = job.plan.steps
    capacity = state.capacity_steps
    held = state.table_steps[job.buffer]
    if total_steps > capacity:
        loss = "only its last steps will stay"
    elif held + new_steps > capacity:
        loss = f"the oldest of the {held:,} steps in replay will be evicted"
    else:
        return
    _log.warning(
        "The dataset has %s steps and %s is %s, so %s. Raise it to keep all.",
        f"{total_steps:,}",
        config_key(job.buffer, "capacity_steps"),
        f"{capacity:,}",
        loss,
    )
