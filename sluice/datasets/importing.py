"""Fills replay from a dataset, through a live server or in a run's folder.

The dataset is read twice: once to check all of it, and once to send it.
"""

import dataclasses
import logging
import math
import secrets
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from replay_server.durability import identity
from sluice.embedded_server import ReplayServer
from sluice_client.errors import ConfigError, Interrupted
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.wire import message
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.algorithms import registry
from sluice_core.config import settings
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs import environments
from sluice_core.envs.task import Task
from sluice_core.resuming import starting_points
from sluice_core.runs import locks, run_folder
from sluice_core.runs.config_history import save_config

from . import columns, numpy_format, steps_to_rows, upload
from .progress import Progress
from .steps import Steps

_log = logging.getLogger("sluice")

# If a server in this process does not answer so soon, it has failed and will not be back.
_OWN_SERVER_TIMEOUT_SECONDS = 15.0


class CheckedDataset(NamedTuple):
    """A dataset that has been read to its end once, and found to fit the task."""

    batches: Iterable[Steps]  # Each pass over this reads the dataset anew.
    plan: upload.Plan
    steps: int
    episodes: int


def check_config(config: Config) -> None:
    """Raises `ConfigError` if a run with this config could not learn from a dataset."""
    if config.read_once:
        on_policy = " or ".join(_agent_types(on_policy=True))
        off_policy = " or ".join(_agent_types(on_policy=False))
        raise ConfigError(
            f"This config reads each step once (agent.type is {on_policy}, or replay.read_once is "
            "set), so it cannot learn from a dataset. "
            f"Use an off-policy agent, such as {off_policy}."
        )


def check_folder(run_dir: Path, task: Task) -> None:
    """Raises `ConfigError` if the server, or a later `sluice train`, would refuse this folder."""
    if not task.config.keeps_journal:
        raise ConfigError(
            "replay.save is false, so the folder would keep nothing. "
            "Remove that key, or fill a live server with --server_address."
        )
    try:
        locks.check_unlocked(run_dir / run_folder.SERVER_LOCK, "server")
    except ConfigError as error:
        raise ConfigError(f"{error} To fill a live server, give --server_address.") from None
    identity.check(run_dir / run_folder.REPLAY, replay_spec(task.config, task.layout))
    starting_points(run_dir, task, quiet=True)


def open_and_check(name: str, task: Task, stop: threading.Event, *, again: bool) -> CheckedDataset:
    """Reads a whole dataset once. Raises a `SluiceError` if it is missing, empty or does not fit.

    Args:
        name: An .npz or HDF5 file, a Minari dataset's folder, or a local Minari id.
        again: Whether to send it as a new writer, so that a server which has it takes it once more.
    """
    batches = _open(name, task)
    checked = Progress("Checked", stop)
    rows = steps_to_rows.message_rows(checked.follow(batches), task.layout)
    plan = upload.plan(rows)
    if not checked.steps:
        raise ConfigError(f"{name} holds no whole step. Give a dataset with some.")
    if again:
        plan = dataclasses.replace(plan, writer=secrets.randbits(message.WRITER_BITS))
    return CheckedDataset(batches, plan, checked.steps, plan.episodes)


def fill_folder(run_dir: Path, task: Task, dataset: CheckedDataset, stop: threading.Event) -> int:
    """Does as `fill_server`, with a server that runs in this process and saves to `run_dir`."""
    with ReplayServer(task.config, run_dir=run_dir) as server:
        if not (run_dir / run_folder.CONFIG).exists():
            save_config(run_dir, task.config)
        return fill_server(server.address, task, dataset, _OWN_SERVER_TIMEOUT_SECONDS, stop)


def fill_server(
    address: str, task: Task, dataset: CheckedDataset, timeout_seconds: float, stop: threading.Event
) -> int:
    """Sends the steps that the server does not have yet, and returns how many those were.

    Blocks until the server has them all. Raises `ConfigError` if the server is of another run,
    `WaitTimeout` if it does not answer for `timeout_seconds`, and `Interrupted` if `stop` is set.
    """
    compatibility = CompatibilityCheck(address, settings.of_written_rows(task.config), task.layout)
    with Connection(address) as connection:
        state = control.await_server(connection, timeout_seconds, stop)
    compatibility.check(state)
    if state.read_once:
        raise ConfigError(f"The server at {address} reads each step once. Unset replay.read_once.")

    plan = dataset.plan
    total_steps = sum(plan.message_steps)
    with upload.Upload(
        address, plan.writer, task.layout, compatibility, timeout_seconds, stop
    ) as sender:
        earlier = sender.received_before()
        new_steps = sum(plan.message_steps[earlier.sequence_number :])
        if new_steps:
            _warn_of_eviction(state, total_steps, new_steps)
        elif earlier.durable == earlier.sequence_number:
            sender.finish(earlier.sequence_number + 1, total_steps)
            return 0
        try:
            rows = steps_to_rows.message_rows(dataset.batches, task.layout)
            sender.send(rows, earlier.durable, Progress("Sent", stop))
        except Interrupted:
            _log.info("Stopped. Without --again, the same command imports only the rest.")
            raise
    return new_steps


def _agent_types(*, on_policy: bool) -> list[str]:
    """The values of `agent.type` that are on-policy, or off-policy, with no other key given."""
    agent_types = []
    for declaration in registry.registered():
        if any(field.required for field in msgspec.structs.fields(declaration)):
            continue
        agent = declaration()
        is_on_policy = agent.replay_needs.rollout_steps is not None
        if is_on_policy == on_policy:
            agent_types.append(agent.type)
    return agent_types


def _open(name: str, task: Task) -> Iterable[Steps]:
    path = Path(name).expanduser()
    task_columns = columns.of_task(task)
    if path.name == "main_data.hdf5" and (path.parent / "metadata.json").is_file():
        path = path.parent  # It is the file inside a Minari dataset.
    if path.is_file():
        # D4RL's older files have no timeouts, and its own loader counts steps up to the limit.
        time_limit = _time_limit(task) if numpy_format.is_hdf5(path) else None
        return numpy_format.Reader(path, task_columns, time_limit)
    cannot_be_minari_id = path.suffix in (".npz", *numpy_format.HDF5_SUFFIXES) or path.is_absolute()
    if not path.is_dir() and cannot_be_minari_id:
        raise ConfigError(f"{path} does not exist. Check --dataset.")
    from . import minari_format  # It needs Minari, which is an optional extra.

    if not path.is_dir():
        path = minari_format.local_root() / name
    if not path.is_dir():
        raise ConfigError(
            f"Neither {name} nor {path} exists. Check --dataset. "
            "Sluice downloads nothing: `minari download` fetches a published dataset."
        )
    return minari_format.Reader(path, task_columns)


def _time_limit(task: Task) -> int | None:
    """The steps at which the task's episodes are truncated, or None if that is not known."""
    if task.env.wrappers:  # One of them may repeat actions.
        return None
    with environments.make(task.env) as env:
        limit = env.spec.max_episode_steps if env.spec else None
    return math.ceil(limit / task.env.action_repeat) if limit else None


def _warn_of_eviction(state: ServerState, total_steps: int, new_steps: int) -> None:
    capacity = state.capacity_steps
    held = state.table_steps[TRAINING_TABLE]
    if total_steps > capacity:
        loss = "only its last steps will stay"
    elif held + new_steps > capacity:
        loss = f"the oldest of the {held:,} steps in replay will be evicted"
    else:
        return
    _log.warning(
        "The dataset has %s steps and replay.capacity_steps is %s, so %s. Raise it to keep all.",
        f"{total_steps:,}",
        f"{capacity:,}",
        loss,
    )
