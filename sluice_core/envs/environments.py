"""Making the config's environment, and the rows that it gives."""

import importlib
import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import gymnasium

from sluice_client.errors import ConfigError
from sluice_core import user_code
from sluice_core.config.env import EnvConfig

from . import wrappers
from .randomization import Randomized


def make(
    env: EnvConfig, *, stage: Callable[[], int] = lambda: 0, render: bool = False
) -> gymnasium.Env:
    """The environment as a policy sees it. `stage` gives the curriculum's, at each reset."""
    made = _make_bare(env, {"render_mode": "rgb_array"} if render or env.pixels else {})
    try:
        if env.randomize.parameters or env.randomize.curriculum:
            made = Randomized(made, env.randomize, stage)
        return wrappers.apply(made, env)
    except BaseException:
        made.close()
        raise


def _make_bare(env: EnvConfig, extra: dict[str, Any]) -> gymnasium.Env:
    try:
        if ":" in env.id:
            user_code.import_module(env.id.partition(":")[0])
        elif env.id.startswith("ALE/") or (
            env.id not in gymnasium.registry and find_spec("ale_py")
        ):
            ale = importlib.import_module("ale_py")  # Which registers the games.
            ale.ALEInterface.setLoggerMode(ale.LoggerMode.Warning)
        if "mujoco" in str(getattr(gymnasium.registry.get(env.id), "entry_point", "")):
            importlib.import_module("mujoco").set_mju_user_warning(_mujoco_warning)
        # Sluice checks every observation itself, and the checker would warn of those it converts.
        kwargs = {"disable_env_checker": True, **env.kwargs, **extra}
        return gymnasium.make(env.id, env.max_episode_steps, **kwargs)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        fix = "Check the id, and that its package is installed or in the working folder."
        if "mujoco" in str(error).lower() or "ale_py" in str(error):
            fix = "For MuJoCo tasks and Atari games, install Sluice with its `all` extra."
        raise ConfigError(
            f"env.id: cannot make {env.id!r}: {str(error).rstrip('.')}. {fix}"
        ) from None
    except TypeError as error:
        if "argument" not in str(error):
            raise
        if extra and "render_mode" in str(error):
            raise ConfigError(
                f"{env.id} cannot render, which env.pixels and videos need. "
                "Give it a `render_mode` argument that takes rgb_array."
            ) from None
        raise ConfigError(f"env.kwargs do not suit {env.id!r}: {error}") from None


def _mujoco_warning(text: str) -> None:
    """By itself MuJoCo also writes a log into the working folder."""
    if "'settotalmass' is deprecated" not in text:  # Gymnasium's own models use it.
        logging.getLogger("sluice").warning("MuJoCo: %s", text)
