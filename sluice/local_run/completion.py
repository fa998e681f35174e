"""Tells from a run's folder whether starting it again would find nothing to do."""

import json
from pathlib import Path

import msgspec

from learner.progress.counters import Progress
from sluice_core.config.schema import Config
from sluice_core.runs import checkpoints, run_folder


def is_complete(run_dir: Path, config: Config) -> bool:
    """Returns whether the run has trained as far as `config` asks, and made its last evaluation."""
    checkpoint = checkpoints.latest(run_dir, quiet=True)
    if checkpoint is None:
        return False
    progress = msgspec.convert(checkpoint.state, Progress)
    if progress.remaining(config) > 0:
        return False
    return not config.learner.eval_interval or _has_evaluated(run_dir, progress)


def _has_evaluated(run_dir: Path, progress: Progress) -> bool:
    try:
        last = json.loads((run_dir / run_folder.EVALUATIONS).read_bytes().splitlines()[-1])
        return last["env_steps"] == progress.env_steps and last["updates"] == progress.updates
    except (OSError, LookupError, ValueError):
        return False
