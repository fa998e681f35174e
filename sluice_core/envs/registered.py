"""Makes what Gymnasium has registered under `env.id`, with errors that name the key to change."""

import contextlib
import importlib
import inspect
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs import registration

from sluice_client.errors import ConfigError
from sluice_core import user_code
from sluice_core.config.env import EnvConfig

_VECTOR_FIX = (
    "Register an entry_point that returns one gymnasium.Env, or else register a vector environment "
    "as the vector_entry_point and set env.vector to true."
)


def make_single(env: EnvConfig, render: bool) -> gymnasium.Env:
    """Calls `gymnasium.make`. Raises `ConfigError` if the config is why that fails."""
    # Sluice checks every observation itself, and the checker would warn of those it converts.
    kwargs: dict[str, Any] = {"disable_env_checker": True, **env.kwargs}
    if render:
        kwargs["render_mode"] = "rgb_array"
    with _explaining_errors(env, render):
        _import_simulator(env.id)
        _check_entry_point(env.id)
        return gymnasium.make(env.id, env.max_episode_steps, **kwargs)


def make_vector(env: EnvConfig, count: int, render: bool) -> Any:
    """Calls the vector entry point. Raises `ConfigError` if the config is why that fails.

    It passes `env.max_episode_steps` on if the entry point takes that. The result's `spec.kwargs`
    then has it.
    """
    kwargs = dict(env.kwargs)
    if render:
        kwargs["render_mode"] = "rgb_array"
    with _explaining_errors(env, render):
        _import_simulator(env.id)
        takes_limit = _check_vector_entry_point(env.id)
        if takes_limit and env.max_episode_steps is not None:
            kwargs["max_episode_steps"] = env.max_episode_steps
        return gymnasium.make_vec(env.id, count, "vector_entry_point", **kwargs)


@contextlib.contextmanager
def _explaining_errors(env: EnvConfig, render: bool) -> Iterator[None]:
    try:
        yield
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
            raise ConfigError(f"env.id: cannot make {env.id!r}: {cause} {_VECTOR_FIX}") from None
        if "argument" not in str(error):
            raise
        if render and "render_mode" in str(error):
            raise ConfigError(
                f"{env.id} cannot render, which env.pixels and videos need. "
                "Give it a `render_mode` argument that takes rgb_array."
            ) from None
        if "'max_episode_steps'" in str(error) and "max_episode_steps" not in env.kwargs:
            raise ConfigError(
                f"env.id: {env.id} is registered with max_episode_steps, which Gymnasium passes to "
                "its vector entry point. Give that the argument, or register the id without it."
            ) from None
        raise ConfigError(f"env.kwargs do not suit {env.id!r}: {error}") from None


def _check_entry_point(env_id: str) -> None:
    """Raises `ConfigError` if the id is registered, but not with a way to make one environment."""
    spec = _find_spec(env_id)
    if spec is None:  # Gymnasium says so, and suggests similar ids.
        return
    if spec.entry_point is None:
        raise ConfigError(
            f"env.id: {env_id} has only a vector entry point. Set env.vector to true."
        )
    creator = _load_entry_point(env_id, spec.entry_point)
    if isinstance(creator, type) and issubclass(creator, gymnasium.vector.VectorEnv):
        raise ConfigError(f"env.id: {env_id} is a vector environment. {_VECTOR_FIX}")


def _check_vector_entry_point(env_id: str) -> bool:
    """Returns whether the id's vector entry point takes `max_episode_steps`.

    Raises `ConfigError` if the id is registered, but without one.
    """
    spec = _find_spec(env_id)
    if spec is None:  # Gymnasium says so, and suggests similar ids.
        return False
    if spec.vector_entry_point is None:
        raise ConfigError(
            f"env.vector: {env_id} has no vector entry point. Set env.vector to false, or register "
            "the id with a vector_entry_point."
        )
    creator = _load_entry_point(env_id, spec.vector_entry_point)
    if spec.max_episode_steps is not None:  # Gymnasium then passes that in any case.
        return True
    try:
        return "max_episode_steps" in inspect.signature(creator).parameters
    except ValueError:  # A compiled class may have no signature.
        return False


def _load_entry_point(env_id: str, entry_point: Any) -> Any:
    creator = entry_point
    if isinstance(entry_point, str):
        module, _, name = entry_point.partition(":")
        creator = getattr(importlib.import_module(module), name, None)
    if not callable(creator):
        raise ConfigError(
            f"env.id: the entry point of {env_id}, {entry_point!r}, names no class or "
            "function. Register it as module:Name."
        )
    return creator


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
