"""`sluice import-replay`, which fills replay from a dataset."""

import dataclasses
import secrets

from replay_server.saved_config import usual_config
from sluice.datasets import checking, importing
from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.wire.message import WRITER_BITS
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config import settings
from sluice_core.config.schema import Config
from sluice_core.envs.task import make_task
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stderr_filter import filtered_stderr
from sluice_core.processes.stopping import StopRequest


def _define(flags: Flags) -> None:
    flags.add_text("dataset", "An .npz or D4RL .hdf5 file, or a Minari dataset's folder or id.")
    flags.add(
        "buffer",
        arguments.stored_name,
        f"The buffer to fill (default {TRAINING_TABLE}).",
        default=TRAINING_TABLE,
    )
    config_flags.add_config(flags, "connect_timeout")
    flags.add("server_address", _one_shard, "A live replay server to fill, as HOST:PORT.")
    flags.add(
        "run_dir",
        flag_types.absolute_path,
        "Or a run's folder, new or not, which no server is using.",
    )
    flags.add_switch("again", "Add the steps even if they were imported before.")


def _one_shard(flag: str, text: str) -> str:
    if "," in text:
        raise ConfigError(f"{flag} names several shards. Import into one at a time.")
    return flag_types.address(flag, text.strip())


def _run(flags: Flags, stop: StopRequest) -> int:
    if bool(flags.server_address) == bool(flags.run_dir):
        raise ConfigError(
            "Give one of --server_address, to fill a live server, and --run_dir, to fill a folder."
        )
    name = flags.required("dataset")
    path = flag_types.absolute_path("--dataset", name)
    if path.exists():  # Otherwise it may be a Minari id.
        name = str(path)
    config = config_flags.load_run_config(flags, flags.run_dir, usual_config(flags.run_dir))
    job = _prepare(flags, name, config, stop)
    if flags.run_dir:
        with filtered_stderr():  # It starts a Reverb server.
            added = importing.fill_folder(flags.run_dir, config, job, stop)
    else:
        timeout_seconds = config.connect_timeout_seconds
        added = importing.fill_server(flags.server_address, job, timeout_seconds, stop)
    print(_summary(job, added))
    return 0


def _prepare(flags: Flags, name: str, config: Config, stop: StopRequest) -> importing.Import:
    """Checks the config, the folder and all of the dataset, and writes nothing."""
    task = None if config.agent is None else make_task(config)
    # Only training_table is an agent's. Any other buffer takes its layout from its first rows.
    own_task = task if flags.buffer == TRAINING_TABLE else None
    if own_task is not None:
        importing.check_config(config)
    if flags.run_dir:
        importing.check_folder(flags.run_dir, config, task, flags.buffer)
    dataset = checking.open_dataset(name, own_task or config.env)
    if task is not None:
        importing.check_suits_agent(dataset, task, flags.buffer, stop)
    plan = checking.check(dataset, stop)
    if flags.again:  # A server takes it for a dataset that it has never had.
        plan = dataclasses.replace(plan, dataset_id=secrets.randbits(WRITER_BITS))
    shared_settings = {} if own_task is None else settings.of_written_rows(config)
    return importing.Import(dataset, plan, flags.buffer, shared_settings)


def _summary(job: importing.Import, added: int) -> str:
    plan = job.plan
    is_rows = job.dataset.layout.alignment == "nest"
    if not added:
        name = job.dataset.name
        return f"{name} was imported before, so nothing was added. --again adds it once more."
    if added < plan.steps:
        unit = "rows" if is_rows else "steps"
        return f"Imported the remaining {added:,} of {plan.steps:,} {unit}."
    if is_rows:
        return f"Imported {added:,} rows. {plan.episodes:,} end an episode."
    return f"Imported {added:,} steps in {plan.episodes:,} episodes."


COMMAND = cli.Command("Fills replay from a Minari, NumPy or D4RL dataset.", _define, _run)
