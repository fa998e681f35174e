"""The flags that choose a command's config and override its keys."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from sluice_client.errors import ConfigError
from sluice_client.wire.tables import TRAINING_TABLE, config_key
from sluice_core.config import loader
from sluice_core.config.loader import Override
from sluice_core.config.schema import Config
from sluice_core.runs import saved_capacity

from . import flag_types
from .flag_types import FlagType
from .flags import Flags


class _Shorthand(NamedTuple):
    """A flag that is short for `--set=key=…`. The config checks its bounds, as for any key."""

    key: str
    flag_type: FlagType
    description: str


_SHORTHANDS = {
    "num_actors": _Shorthand("actors.count", flag_types.whole_number, "Actor processes"),
    "flush_interval": _Shorthand(
        "actors.flush_interval",
        flag_types.whole_number_or_auto,
        "The most calls batched into one flush, or auto",
    ),
    "max_steps": _Shorthand(
        "learner.max_steps", flag_types.whole_number, "Steps to train for, summed over all actors"
    ),
    "seed": _Shorthand(
        "seed", flag_types.whole_number, "Seed of the networks and the environments"
    ),
    "connect_timeout": _Shorthand(
        "connect_timeout_seconds", flag_types.number, "Seconds to wait for a server that is down"
    ),
}


def add_config(flags: Flags, *shorthands: str) -> None:
    """Adds `--config`, `--set` and the named shorthands, such as "seed" for `--seed`."""
    flags.add_text("config", f"A YAML file, or a preset: {', '.join(loader.presets())}.")
    add_overrides(flags, *shorthands)


def add_overrides(flags: Flags, *shorthands: str) -> None:
    """Adds `--set` and the named shorthands, for a command whose config is a saved one."""
    flags.add_repeated("set", _override, "key=value, to override any config key")
    for name in shorthands:
        shorthand = _SHORTHANDS[name]
        description = f"{shorthand.description} (sets {shorthand.key})."
        flags.add(name, shorthand.flag_type, description, allow_empty=False)


def load_config(flags: Flags, fallback: loader.Source | None = None) -> Config:
    """Loads the config that `--config` names, with the flags' overrides.

    Without `--config` it loads `fallback`, unless that is a path with no file. Raises `ConfigError`
    if there is no config, or if it is not valid.
    """
    if isinstance(fallback, Path) and not fallback.is_file():
        fallback = None
    source = fallback if flags.config is None and fallback is not None else flags.required("config")
    return _with_absolute_paths(loader.load(source, overrides(flags)))


def load_run_config(flags: Flags, run_dir: Path | None, fallback: loader.Source | None) -> Config:
    """Does as `load_config`, but keeps the capacities of `run_dir` unless the user gives others."""
    config = load_config(flags, fallback)
    if run_dir and flags.config is None:
        # The saved config may be that of a start which lowered a capacity, and wrote nothing.
        for buffer in (TRAINING_TABLE, *config.replay.buffers):
            if not is_overridden(flags, config_key(buffer, "capacity_steps")):
                config = saved_capacity.with_at_least_written_capacity(config, run_dir, buffer)
    return saved_capacity.with_saved_capacity(config, run_dir)


def overrides(flags: Flags) -> list[Override]:
    """Returns the overrides that the flags ask for. A shorthand comes last, so it beats `--set`."""
    found = list(flags.set)
    for name, shorthand in _SHORTHANDS.items():
        value = flags[name].value if name in flags else None
        if value is not None:
            found.append(Override(shorthand.key, value, f"--{name}"))
    return found


def is_overridden(flags: Flags, key: str) -> bool:
    """Returns whether a flag sets this key, or a section that it is in."""
    return any(f"{key}.".startswith(f"{override.key.strip()}.") for override in overrides(flags))


def _with_absolute_paths(config: Config) -> Config:
    """Keeps the path in a config from changing its meaning when an environment calls `os.chdir`."""
    if config.learner.init_from is None:
        return config
    init_from = flag_types.absolute_path("learner.init_from", config.learner.init_from)
    learner = msgspec.structs.replace(config.learner, init_from=str(init_from))
    return msgspec.structs.replace(config, learner=learner)


def _override(flag: str, text: str) -> Override:
    key, equals_sign, value = text.partition("=")
    if not equals_sign or not key:
        raise ConfigError(f"{flag} takes key=value, such as seed=1, but got {text!r}.")
    return Override(key, value)
