"""Keeps a server's config in its run folder, so that it can start again without `--config`."""

import logging
from pathlib import Path

import msgspec

from sluice_client.errors import SluiceError
from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.runs import run_folder, storage

_log = logging.getLogger("sluice")

# The config of a server whose folder has none from a learner, such as one on a host of its own.
_SERVER_CONFIG = f"{run_folder.REPLAY}/server_config.yaml"


def usual_config(run_dir: Path | None) -> loader.Source:
    """Returns the config for a start without `--config`: the saved one, or else every default."""
    if run_dir is not None:
        for name in (run_folder.CONFIG, _SERVER_CONFIG):  # The learner's first, as both must agree.
            if (run_dir / name).exists():
                return run_dir / name
    return {}


def keep_config(run_dir: Path, config: Config) -> None:
    """Saves the config for a start without `--config`, unless the folder has a learner's."""
    if (run_dir / run_folder.CONFIG).exists():
        return
    if config.agent is None:  # Once it is in a file, the default would count as asked for.
        replay = msgspec.structs.replace(config.replay, warmup_steps=config.reader_warmup_steps)
        config = msgspec.structs.replace(config, replay=replay)
    try:
        storage.write_atomically(run_dir / _SERVER_CONFIG, loader.to_yaml(config).encode())
    except SluiceError as error:  # A server can serve what it has from a full disk.
        _log.warning("%s The next start will need --config.", error)
