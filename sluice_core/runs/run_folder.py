"""Names the parts of a run folder, and refuses settings other than those it was saved with."""

import re
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_client.wire.tables import TRAINING_TABLE

CONFIG = "resolved_config.yaml"  # Not config.yaml, which may be the user's own.
METRICS = "metrics.jsonl"
EVALUATIONS = "evaluations.jsonl"
METRICS_VERSION = 1  # Of a line in either of those files.
FLUSH_INTERVALS = "flush_intervals.jsonl"  # Those that the actors really used.
FLUSH_INTERVALS_VERSION = 1
TUNING = "tuning.json"  # What `sluice tune` last set.
TENSORBOARD = "tensorboard"
STARTS = "learner.json"  # Counts the learner's starts, so that each has its own seeds.
STARTS_VERSION = 1
LEARNER_LOCK = "learner.lock"
PREVIOUS_PREFIX = "previous-"  # Of the folders to which `--fresh` moves earlier runs.
CUDA_CACHE = "cuda_cache"  # The kernels that NVIDIA's driver has compiled. It can be deleted.
REPLAY = "replay"  # The server's part. All else is the learner's.
SERVER_LOCK = f"{REPLAY}/server.lock"
BUFFERS = f"{REPLAY}/buffers"  # Has a folder for each named buffer.
WEIGHTS = f"{REPLAY}/weights"

RESUME_FIX = "Change it back, choose another --run_dir, or start over with `sluice train --fresh`."

_SEED_FOLDER = re.compile(r"seed-(0|[1-9][0-9]*)")


def of_seed(parent: Path, seed: int) -> Path:
    """Returns the run folder of one seed of `sluice train --seeds --run_dir=parent`."""
    return parent / f"seed-{seed}"


def seed_of(run_dir: Path) -> int | None:
    """Returns the seed in the name of a folder that `of_seed` gave, or None for any other name."""
    match = _SEED_FOLDER.fullmatch(run_dir.name)
    return int(match[1]) if match else None


def refuse_folder_of_seeds(folder: Path) -> None:
    """Raises `ConfigError` if the folder has seeds' runs in it, where a single run is wanted."""
    runs = sorted(path.parent for path in folder.glob(f"seed-*/{CONFIG}"))
    if runs:
        raise ConfigError(f"{folder} holds a run for each seed. Give one, such as {runs[0]}.")


def of_shard(run_dir: Path, index: int) -> Path:
    """Returns a shard's folder. The first keeps its replay where a run with one server has it."""
    return run_dir / f"shard-{index}" if index else run_dir


def later_shards(run_dir: Path) -> list[Path]:
    """Returns the folders in which the shards after the first have saved replay."""
    return sorted(replay.parent for replay in run_dir.glob(f"shard-[0-9]*/{REPLAY}"))


def of_buffer(run_dir: Path, name: str) -> Path:
    """Returns the folder that has the journal and the other files of the buffer with this name."""
    return run_dir / REPLAY if name == TRAINING_TABLE else run_dir / BUFFERS / name


def saved_buffers(run_dir: Path) -> list[str]:
    """Returns the names of the named buffers that have a folder, sorted."""
    return sorted(path.parent.name for path in (run_dir / BUFFERS).glob("*/journal"))


def check_unchanged(saved: dict[str, str], current: dict[str, str], where: Path, fix: str) -> None:
    """Raises `ConfigError` if a saved setting has another value in `current`, or none.

    Args:
        saved: The settings that were saved, as text by dotted key.
        current: The settings in use. Keys that were not saved are ignored.
        where: The folder or checkpoint that was saved, for the error.
        fix: The sentence that tells the user what to do.
    """
    for key, saved_value in saved.items():
        value = current.get(key, "not set")
        if value != saved_value:
            raise ConfigError(f"{key} is {value}, but {where} was saved with {saved_value}. {fix}")
