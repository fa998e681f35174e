"""Lays out the runs of several seeds under one folder, and trains them one after another."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_core.config.schema import Config
from sluice_core.processes import exit_codes
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder, storage

from .folder import claimed_run_folder

_log = logging.getLogger("sluice")

# This empty file tells a folder of seeds from one in which the user has named runs in the same way.
_MARKER = ".seeds"


def saved_seeds(parent: Path) -> list[int]:
    """Returns the seeds that `--seeds` has given a run under this folder, sorted."""
    if not (parent / _MARKER).is_file():
        return []
    seeds = (run_folder.seed_of(path.parent) for path in parent.glob(f"*/{run_folder.CONFIG}"))
    return sorted(seed for seed in seeds if seed is not None)


@contextlib.contextmanager
def claimed_folders(
    parent: Path, configs: Mapping[int, Config], *, fresh: bool
) -> Iterator[dict[int, Path]]:
    """Claims each seed's folder by `claimed_run_folder`, and yields the config files by seed."""
    with contextlib.ExitStack() as claims:
        config_files = {}
        for seed, config in configs.items():
            claim = claimed_run_folder(run_folder.of_seed(parent, seed), config, fresh=fresh)
            config_files[seed] = claims.enter_context(claim)
        with storage.saving(parent):
            (parent / _MARKER).touch()
        yield config_files


def check_holds_no_run(parent: Path) -> None:
    """Raises `ConfigError` if the folder is itself a run's, which would hide the runs under it."""
    if (parent / run_folder.CONFIG).exists():
        raise ConfigError(
            f"{parent} holds a single run, and --seeds needs a folder of its own. "
            "Choose another --run_dir, or drop --seeds to resume that run."
        )


def saved_config(parent: Path, seed: int) -> Path | None:
    """Returns a seed's saved config or, for a new seed, the lowest seed's, if there is one."""
    seeds = saved_seeds(parent)
    paths = (run_folder.of_seed(parent, source) / run_folder.CONFIG for source in [seed, *seeds])
    return next((path for path in paths if path.is_file()), None)


def train_in_turn(
    parent: Path, seeds: Sequence[int], train: Callable[[int], int], stop: StopRequest
) -> int:
    """Trains each seed, and returns the exit code for all of them.

    A seed that fails does not hold up the others, but one that is stopped ends the turn.

    Args:
        train: Blocks while it trains the given seed, and returns that run's exit code.
    """
    codes: dict[int, int] = {}
    for number, seed in enumerate(seeds, 1):
        if stop.is_set():
            break
        _log.info("Seed %d (%d of %d).", seed, number, len(seeds))
        codes[seed] = train(seed)
        was_stopped = codes[seed] != 0 and not exit_codes.is_failure(codes[seed])
        if was_stopped:
            break

    finished = [seed for seed, code in codes.items() if code == 0]
    failed = [seed for seed, code in codes.items() if exit_codes.is_failure(code)]
    unfinished = [seed for seed in seeds if seed not in finished + failed]
    if len(finished) == len(seeds):
        _log.info("Every seed has finished. To plot them: sluice plot --run_dir=%s", parent)
        return 0
    outcomes = {"finished": finished, "failed": failed, "still to train": unfinished}
    phrases = [f"{name}: {','.join(map(str, some))}" for name, some in outcomes.items() if some]
    _log.warning("Seeds %s. The same command, without --fresh, resumes them.", "; ".join(phrases))
    return exit_codes.of_supervisor(codes.values()) or stop.exit_code
