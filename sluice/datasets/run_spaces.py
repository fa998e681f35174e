"""Finds the observation and action spaces of a saved run, for its exported dataset to declare."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from sluice_client.wire.layout import Field, Layout
from sluice_core.config import loader
from sluice_core.config.env import EnvConfig
from sluice_core.envs import environments
from sluice_core.envs.task import read_spaces
from sluice_core.runs import run_folder

_log = logging.getLogger("sluice")


@dataclasses.dataclass(frozen=True)
class Spaces:
    """A run's Gymnasium spaces. `env` is its environment, or None if that did not give them."""

    observation: Any
    action: Any
    env: EnvConfig | None = None

    def env_spec(self) -> str | None:
        """The environment's Gymnasium `EnvSpec` as JSON, from which Minari can make it again.

        It is None if the spec cannot be written as JSON, or the environment has further wrappers.
        """
        if self.env is not None:
            with environments.make(self.env) as env, contextlib.suppress(TypeError, ValueError):
                if env.spec is not None and not env.spec.additional_wrappers:
                    return env.spec.to_json()
        return None


def of_run(run_dir: Path, settings: dict[str, str], layout: Layout) -> Spaces:
    """The spaces of the run's environment or, failing that, the widest ones that fit its rows.

    Args:
        run_dir: The run's folder.
        settings: The config values that were saved with its replay, each as JSON. They name the
            environment if the folder is only a server's, and so has no config file.
        layout: The fields of its rows.
    """
    if layout.alignment == "gymnasium":
        try:
            return _of_environment(_env_config(run_dir, settings), layout)
        except Exception as error:  # The steps are worth having wherever the environment is not.
            _log.warning(
                "Taking the spaces from the saved rows, with no bounds, because the "
                "run's environment cannot give them: %s",
                error,
            )
    return of_rows(layout)


def of_rows(layout: Layout) -> Spaces:
    """The widest spaces that fit rows of this layout, for rows whose environment is not known."""
    return Spaces(
        observation=_widest_space(layout.fields, ("observation",)),
        action=_widest_space(layout.fields, ("action",)),
    )


def _env_config(run_dir: Path, settings: dict[str, str]) -> EnvConfig | None:
    config_file = run_dir / run_folder.CONFIG
    if config_file.is_file():
        return loader.load(config_file).env
    section = {
        key.removeprefix("env."): json.loads(text)
        for key, text in settings.items()
        if key.startswith("env.")
    }
    return loader.load({"env": section}).env


def _of_environment(env: EnvConfig | None, layout: Layout) -> Spaces:
    """Makes the environment to read its spaces. Raises if they do not match the saved rows."""
    if env is None:
        raise ValueError("its config has no `env` section.")
    spaces = read_spaces(env)
    current = {leaf.field for leaf in (*spaces.observations, *spaces.actions)}
    saved = {field for field in layout.fields if field.path[0] in ("observation", "action")}
    changed = current ^ saved
    if changed:
        raise ValueError(f"{changed.pop().name} has changed since the run.")
    return Spaces(spaces.observation_space, spaces.action_space, env)


def _widest_space(fields: Sequence[Field], path: tuple[str | int, ...]) -> Any:
    """A space that holds any value of the fields under `path`, nested as their paths are."""
    below = [field for field in fields if field.path[: len(path)] == path]
    if below and below[0].path == path:
        return _widest_box(below[0])
    keys: list[Any] = list(dict.fromkeys(field.path[len(path)] for field in below))
    parts = {key: _widest_space(below, (*path, key)) for key in keys}
    if keys and keys == list(range(len(keys))):
        return gymnasium.spaces.Tuple(parts.values())
    return gymnasium.spaces.Dict(parts)


def _widest_box(field: Field) -> gymnasium.spaces.Box:
    dtype: Any = np.dtype(field.dtype)
    bounds: tuple[float, float]
    if dtype.kind == "b":
        bounds = (0, 1)
    elif dtype.kind in "iu":
        bounds = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        bounds = (-np.inf, np.inf)
    low, high = (np.full(field.shape, bound, dtype) for bound in bounds)
    return gymnasium.spaces.Box(low, high, dtype=dtype)
