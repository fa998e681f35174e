"""`sluice import-replay`, which fills replay from a dataset."""

from sluice.datasets import importing
from sluice_client.errors import ConfigError
from sluice_core.envs.task import make_task
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder


def _define(flags: Flags) -> None:
    flags.add_text("dataset", "An .npz or D4RL .hdf5 file, or a Minari dataset's folder or id.")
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
    saved_config = flags.run_dir / run_folder.CONFIG if flags.run_dir else None
    task = make_task(config_flags.load_run_config(flags, flags.run_dir, saved_config))
    importing.check_config(task.config)
    if flags.run_dir:
        importing.check_folder(flags.run_dir, task)

    dataset = importing.open_and_check(name, task, stop, again=flags.again)
    if flags.run_dir:
        added = importing.fill_folder(flags.run_dir, task, dataset, stop)
    else:
        timeout_seconds = task.config.connect_timeout_seconds
        added = importing.fill_server(flags.server_address, task, dataset, timeout_seconds, stop)

    if not added:
        print(f"{name} was imported before, so nothing was added. --again adds it once more.")
    elif added < dataset.steps:
        print(f"Imported the remaining {added:,} of {dataset.steps:,} steps.")
    else:
        print(f"Imported {added:,} steps in {dataset.episodes:,} episodes.")
    return 0


COMMAND = cli.Command("Fills replay from a Minari, NumPy or D4RL dataset.", _define, _run)
