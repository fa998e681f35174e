"""`sluice import-replay`."""

import contextlib
import dataclasses
import logging
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from replay_server.durability import identity
from sluice.datasets import columns as dataset_columns
from sluice.datasets import numpy_format, steps_to_rows
from sluice.datasets import upload as dataset_upload
from sluice.datasets.progress import Progress
from sluice.datasets.steps import Steps
from sluice.embedded_server import ReplayServer
from sluice_client.errors import ConfigError, Interrupted
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.wire import message
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config import settings
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs.task import Task, describe
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import locks, run_folder
from sluice_core.runs.resuming import save_config, starting_points

_log = logging.getLogger("sluice")

_OWN_SERVER_SECONDS = 15.0  # If it does not answer, it has failed and will not be back.


def _define(flags: cli.Flags) -> None:
    flags.add_text("dataset", "An .npz file, a Minari dataset's folder, or a local Minari id.")
    flags.add_config("connect_timeout")
    flags.add_text("server_address", "A live replay server to fill, as HOST:PORT.")
    flags.add_text("run_dir", "Or a run's folder, new or not, which no server is using.")
    flags.add_switch("again", "Add the steps even if they were imported before.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    if bool(flags.server_address) == bool(flags.run_dir):
        raise ConfigError(
            "Give one of --server_address, to fill a live server, and --run_dir, to fill a folder."
        )
    if "," in (flags.server_address or ""):
        raise ConfigError("--server_address names several shards. Import into one at a time.")
    name = flags.required("dataset")
    run_dir = flags.folder() if flags.run_dir else None
    config = flags.load_config(fallback=run_dir and run_dir / run_folder.CONFIG)
    task = describe(config)
    _check_config(config)
    if run_dir is not None:
        _check_folder(run_dir, task)
    address = None if run_dir else flags.address()
    dataset, checked = _open(name, task), Progress("Checked", stop)
    rows = steps_to_rows.message_rows(checked.follow(dataset), task.layout)
    plan = dataset_upload.plan(rows)
    if not checked.steps:
        raise ConfigError(f"{name} holds no whole step. Give a dataset with some.")
    if flags.again:
        plan = dataclasses.replace(plan, writer=secrets.randbits(message.WRITER_BITS))
    if run_dir is None:
        assert address is not None
        added = _fill(address, task, dataset, plan, config.connect_timeout_seconds, stop)
    else:
        with _own_server(run_dir, config) as address:
            added = _fill(address, task, dataset, plan, _OWN_SERVER_SECONDS, stop)
    if not added:
        print(f"{name} was imported before, so nothing was added. --again adds it once more.")
    elif added < checked.steps:
        print(f"Imported the remaining {added:,} of {checked.steps:,} steps.")
    else:
        print(f"Imported {added:,} steps in {checked.episodes:,} episodes.")
    return 0


def _check_config(config: Config) -> None:
    if config.read_once:
        raise ConfigError(
            "This config reads each step once (agent.type is ppo, or replay.read_once is set), so "
            "it cannot learn from a dataset. Use an off-policy agent, such as sac or dqn."
        )


def _check_folder(run_dir: Path, task: Task) -> None:
    """Refuses what the server or a later `sluice train` would, before the dataset is read."""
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


def _open(name: str, task: Task) -> Iterable[Steps]:
    path, columns = Path(name).expanduser(), dataset_columns.of_task(task)
    if path.is_file():
        return numpy_format.Reader(path, columns)
    if not path.is_dir() and (path.suffix == ".npz" or path.is_absolute()):
        raise ConfigError(f"{path} does not exist. Check --dataset.")
    from sluice.datasets import minari_format

    if not path.is_dir() and not (path := minari_format.local_root() / name).is_dir():
        raise ConfigError(
            f"Neither {name} nor {path} exists. Check --dataset. "
            "Sluice downloads nothing: `minari download` fetches a published dataset."
        )
    return minari_format.Reader(path, columns)


@contextlib.contextmanager
def _own_server(run_dir: Path, config: Config) -> Iterator[str]:
    with ReplayServer(config, run_dir=run_dir) as server:
        if not (run_dir / run_folder.CONFIG).exists():
            save_config(run_dir, config)
        yield server.address


def _fill(
    address: str,
    task: Task,
    dataset: Iterable[Steps],
    plan: dataset_upload.Plan,
    timeout_seconds: float,
    stop: StopRequest,
) -> int:
    """Returns how many steps are new to the server."""
    agreement = CompatibilityCheck(address, settings.of_every_role(task.config), task.layout)
    with Connection(address) as connection:
        state = control.await_server(connection, timeout_seconds, stop)
    agreement.check(state)
    if state.read_once:
        raise ConfigError(f"The server at {address} reads each step once. Unset replay.read_once.")
    with dataset_upload.Upload(
        address, plan.writer, task.layout, agreement, timeout_seconds, stop
    ) as upload:
        earlier = upload.received_before()
        if added := sum(plan.message_steps[earlier.sequence :]):
            _warn_of_eviction(state, sum(plan.message_steps), added)
        elif earlier.durable == earlier.sequence:
            upload.finish(earlier.sequence + 1, sum(plan.message_steps))
            return 0
        try:
            rows = steps_to_rows.message_rows(dataset, task.layout)
            upload.send(rows, earlier.durable, Progress("Sent", stop))
        except Interrupted:
            _log.info("Stopped. Without --again, the same command imports only the rest.")
            raise
    return added


def _warn_of_eviction(state: ServerState, steps: int, added: int) -> None:
    capacity = state.capacity_steps
    held = state.table_steps[TRAINING_TABLE]
    if steps > capacity:
        loss = "only its last steps will stay"
    elif held + added > capacity:
        loss = f"the oldest of the {held:,} steps in replay will be evicted"
    else:
        return
    _log.warning("The dataset has %s steps and replay.capacity_steps is %s, so %s. Raise it to "
                 "keep all.", f"{steps:,}", f"{capacity:,}", loss)  # fmt: skip


COMMAND = cli.Command("Fills replay from a Minari or NumPy dataset.", _define, _run)
