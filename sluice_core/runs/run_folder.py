"""Names the parts of a run folder, and refuses settings other than those it was saved with."""

from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_client.wire.tables import TRAINING_TABLE

CONFIG = "resolved_config.yaml"  # Not config.yaml, which may be the user's own.
METRICS = "metrics.jsonl"
EVALUATIONS = "evaluations.jsonl"
METRICS_VERSION = 1  # Of a line in either of those files.
TENSORBOARD = "tensorboard"
STARTS = "learner.json"  # Counts the learner's starts, so that each has its own seeds.
STARTS_VERSION = 1
LEARNER_LOCK = "learner.lock"
CUDA_CACHE = "cuda_cache"  # The kernels that NVIDIA's driver has compiled. It can be deleted.
REPLAY = "replay"  # The server's part. All else is the learner's.
SERVER_LOCK = f"{REPLAY}/server.lock"
BUFFERS = f"{REPLAY}/buffers"  # Has a folder for each named buffer.
WEIGHTS = f"{REPLAY}/weights"

RESUME_FIX = "Change it back, choose another --run_dir, or start over with `sluice train --fresh`."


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
