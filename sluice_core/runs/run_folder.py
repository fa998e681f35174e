"""The parts of a run folder, and which changes a run can resume under."""

from pathlib import Path

from sluice_client.errors import ConfigError

CONFIG = "resolved_config.yaml"  # Not config.yaml, which may be the user's own.
METRICS = "metrics.jsonl"
EVALUATIONS = "evaluations.jsonl"
TENSORBOARD = "tensorboard"
STARTS = "learner.json"
STARTS_VERSION = 1
LEARNER_LOCK = "learner.lock"
REPLAY = "replay"  # The server's part. All else is the learner's.
SERVER_LOCK = f"{REPLAY}/server.lock"

RESUME_FIX = "Change it back, choose another --run_dir, or start over with `sluice train --fresh`."


def check_unchanged(saved: dict[str, str], current: dict[str, str], where: Path, fix: str) -> None:
    for key, was in saved.items():
        if (now := current.get(key, "not set")) != was:
            raise ConfigError(f"{key} is {now}, but {where} was saved with {was}. {fix}")
