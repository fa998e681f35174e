"""The spaces of a saved run: its environment's or, failing that, the widest that fit its rows."""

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
    observation: Any
    action: Any
    env: EnvConfig | None = None

    def env_spec(self) -> str | None:
        """Gymnasium's recipe for the environment, if that can be saved and is the whole of it."""
        if self.env is not None:
            with environments.make(self.env) as env, contextlib.suppress(TypeError, ValueError):
                if env.spec is not None and not env.spec.additional_wrappers:
                    return env.spec.to_json()
        return None


def of_run(run_dir: Path, settings: dict[str, str], layout: Layout) -> Spaces:
    if layout.alignment == "gymnasium":
        try:
            return _of_environment(_environment(run_dir, settings), layout)
        except Exception as error:  # The steps are worth having wherever the environment is not.
            _log.warning("Taking the spaces from the saved rows, with no bounds, because the "
                         "run's environment cannot give them: %s", error)  # fmt: skip
    return Spaces(*(_widest(layout.fields, (name,)) for name in ("observation", "action")))


def _environment(run_dir: Path, settings: dict[str, str]) -> EnvConfig | None:
    if (run_dir / run_folder.CONFIG).is_file():
        return loader.load(run_dir / run_folder.CONFIG).env
    env = {key[4:]: json.loads(text) for key, text in settings.items() if key.startswith("env.")}
    return loader.load({"env": env}).env


def _of_environment(env: EnvConfig | None, layout: Layout) -> Spaces:
    if env is None:
        raise ValueError("its config has no `env` section.")
    found = read_spaces(env)
    fields = {found.action, *(leaf.field for leaf in found.observations)}
    saved = {field for field in layout.fields if field.path[0] in ("observation", "action")}
    for field in fields ^ saved:
        raise ValueError(f"{field.name} has changed since the run.")
    return Spaces(found.observation_space, found.action_space, env)


def _widest(fields: Sequence[Field], path: tuple[str | int, ...]) -> Any:
    below = [field for field in fields if field.path[: len(path)] == path]
    if below and below[0].path == path:
        dtype: Any = np.dtype(below[0].dtype)
        low, high = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
        if dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        lows, highs = (np.full(below[0].shape, bound, dtype) for bound in (low, high))
        return gymnasium.spaces.Box(lows, highs, dtype=dtype)
    parts: dict[Any, Any] = dict.fromkeys(field.path[len(path)] for field in below)
    parts = {key: _widest(below, (*path, key)) for key in parts}
    if parts and list(parts) == list(range(len(parts))):
        return gymnasium.spaces.Tuple(parts.values())
    return gymnasium.spaces.Dict(parts)
