"""Makes the Gymnasium environment that a config's `env` section describes."""

import importlib
import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs import registration

from sluice_client.errors import ConfigError
from sluice_core import user_code
from sluice_core.config.env import EnvConfig
from sluice_core.processes import construction

from . import info_metrics, wrappers
from .randomization import Randomized

_SINGLE_ENV_FIX = (
    "Actors make and batch single environments, so register an entry_point that returns one "
    "gymnasium.Env."
)


def make(
    env: EnvConfig, *, stage: Callable[[], int] = lambda: 0, render: bool = False
) -> gymnasium.Env:
    """Returns the environment with its randomization and wrappers, as a policy sees it.

    The caller closes it.

    Args:
        env: The config's `env` section.
        stage: Gives the current stage of the curriculum. It is called at each reset.
        render: Whether `render()` must give RGB frames even without `env.pixels`, as for a video.

    Raises:
        ConfigError: The environment cannot be made, randomized or wrapped as `env` asks.
        WaitTimeout: Its constructor hangs.
    """
    info_metrics.check_config(env)
    with construction.time_limit(env.id, env.step_timeout_seconds):
        return _make_wrapped(env, stage, render)


def _make_wrapped(env: EnvConfig, stage: Callable[[], int], render: bool) -> gymnasium.Env:
    made = _make_registered(env, render=render or env.pixels is not None)
    try:
        if env.randomize.parameters or env.randomize.curriculum:
            made = Randomized(made, env.randomize, stage)
        return wrappers.apply(made, env)
    except BaseException:
        made.close()
        raise


def _make_registered(env: EnvConfig, render: bool) -> gymnasium.Env:
    """Calls `gymnasium.make`, and turns its errors into ones that name the key to change."""
    # Sluice checks every observation itself, and the checker would warn of those it converts.
    kwargs: dict[str, Any] = {"disable_env_checker": True, **env.kwargs}
    if render:
        kwargs["render_mode"] = "rgb_array"
    try:
        _import_simulator(env.id)
        _check_entry_point(env.id)
        return gymnasium.make(env.id, env.max_episode_steps, **kwargs)
    except (gymnasium.error.Error, ImportError) as error:
        fix = "Check the id, and that its package is installed or in the working folder."
        if "mujoco" in str(error).lower() or "ale_py" in str(error):
            fix = "For MuJoCo tasks and Atari games, install Sluice with its `all` extra."
        raise ConfigError(
            f"env.id: cannot make {env.id!r}: {str(error).rstrip('.')}. {fix}"
        ) from None
    except TypeError as error:
        if "gymnasium.Env" in str(error):  # The entry point gave an object of another class.
            cause = str(error).partition(" See https:")[0]
            raise ConfigError(
                f"env.id: cannot make {env.id!r}: {cause} {_SINGLE_ENV_FIX}"
            ) from None
        if "argument" not in str(error):
            raise
        if render and "render_mode" in str(error):
            raise ConfigError(
                f"{env.id} cannot render, which env.pixels and videos need. "
                "Give it a `render_mode` argument that takes rgb_array."
            ) from None
        raise ConfigError(f"env.kwargs do not suit {env.id!r}: {error}") from None


def _check_entry_point(env_id: str) -> None:
    """Raises `ConfigError` if the id is registered, but not with a way to make one environment."""
    spec = _find_spec(env_id)
    if spec is None:  # `gymnasium.make` says so, and suggests similar ids.
        return
    creator = spec.entry_point
    if creator is None:
        raise ConfigError(f"env.id: {env_id} has only a vector entry point. {_SINGLE_ENV_FIX}")
    if isinstance(creator, str):
        module, _, name = creator.partition(":")
        creator = getattr(importlib.import_module(module), name, None)
    if not callable(creator):
        raise ConfigError(
            f"env.id: the entry point of {env_id}, {spec.entry_point!r}, names no class or "
            "function. Register it as module:Name."
        )
    if isinstance(creator, type) and issubclass(creator, gymnasium.vector.VectorEnv):
        raise ConfigError(f"env.id: {env_id} is a vector environment. {_SINGLE_ENV_FIX}")


def _find_spec(env_id: str) -> registration.EnvSpec | None:
    """Returns what is registered under the id or, if the id has no version, under its latest."""
    namespace, name, version = registration.parse_env_id(env_id.rpartition(":")[2])
    if version is None:
        version = registration.find_highest_version(namespace, name)
    return gymnasium.registry.get(registration.get_env_id(namespace, name, version))


def _import_simulator(env_id: str) -> None:
    """Imports the module that registers `env_id`, and quiets the simulator behind it.

    The simulators are optional, so each is imported only for an environment that needs it.
    """
    if env_id.count(":") > 1:
        raise ConfigError(f"env.id: {env_id!r} has several colons. Give it as module:Name-v0.")
    if ":" in env_id:
        user_code.import_module(env_id.partition(":")[0])
    elif _may_be_atari(env_id):
        import ale_py  # The import registers the games.

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Warning)
    spec = gymnasium.registry.get(env_id)
    if spec is not None and "mujoco" in str(spec.entry_point):
        import mujoco

        mujoco.set_mju_user_warning(_log_mujoco_warning)


def _may_be_atari(env_id: str) -> bool:
    """The older Atari ids, such as PongNoFrameskip-v4, have no prefix by which to tell them."""
    if env_id.startswith("ALE/"):
        return True
    return env_id not in gymnasium.registry and find_spec("ale_py") is not None


def _log_mujoco_warning(text: str) -> None:
    """Replaces MuJoCo's own handler, which also writes a log file into the working folder."""
    if "'settotalmass' is deprecated" not in text:  # Gymnasium's own models use it.
        logging.getLogger("sluice").warning("MuJoCo: %s", text)
