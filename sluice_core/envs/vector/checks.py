"""Refuses the config keys that a vector environment cannot obey, and finds what it can do."""

from typing import Any

from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from sluice_client.errors import ConfigError
from sluice_core.config.env import EnvConfig

_ATARI_FIXES = {
    "auto_fire": "ale-py's games take env.kwargs.use_fire_reset and env.kwargs.episodic_life",
    "action_repeat": "ale-py's games take env.kwargs.frameskip",
}


def check_config(config: EnvConfig) -> None:
    """Raises `ConfigError` for a key that must step, render or change one environment alone."""
    is_set = {
        "auto_fire": config.auto_fire,
        "action_repeat": config.action_repeat > 1,
        "pixels": config.pixels is not None,
        "randomize": bool(config.randomize.parameters or config.randomize.curriculum),
    }
    refused_keys = [key for key in is_set if is_set[key]]
    if refused_keys:
        key = refused_keys[0]
        instead = f" ({_ATARI_FIXES[key]})" if key in _ATARI_FIXES else ""
        raise ConfigError(
            f"env.{key} acts on one environment at a time, which env.vector does not allow. "
            f"Set env.vector to false, or remove env.{key} and have the environment do it{instead}."
        )
    if "num_envs" in config.kwargs:
        raise ConfigError("env.kwargs.num_envs follows from actors.envs_per_actor. Set that.")
    if "vectorization_mode" in config.kwargs:
        raise ConfigError(
            "env.kwargs.vectorization_mode cannot be set, as env.vector always uses the vector "
            "entry point. Remove it. To step single environments in parallel, raise actors.count."
        )


def check_made(env: Any, config: EnvConfig, count: int) -> None:
    """Raises `ConfigError` unless `env` is a vector of `count` environments with its spaces."""
    has_spaces = all(
        getattr(env, name, None) is not None
        for name in ("single_observation_space", "single_action_space")
    )
    if not isinstance(env, VectorEnv) or not has_spaces:
        raise ConfigError(
            f"env.vector: {config.id}, with any env.wrappers, gave a {type(env).__name__}. It must "
            "be a gymnasium.vector.VectorEnv with single_observation_space and single_action_space."
        )
    if getattr(env, "num_envs", None) != count:
        raise ConfigError(
            f"env.vector: {config.id} was made with num_envs={count}, but its num_envs is "
            f"{getattr(env, 'num_envs', 'not set')}. Have it take that argument and keep it."
        )


def autoreset_mode(env: VectorEnv, config: EnvConfig) -> AutoresetMode:
    """Returns the mode that `env` declares. Raises `ConfigError` if it declares none.

    A wrong guess would join episodes, and nothing would show it.
    """
    try:
        return AutoresetMode(env.metadata.get("autoreset_mode"))
    except ValueError:
        raise ConfigError(
            f"env.vector: {config.id} does not say when it resets an environment. Set its "
            'metadata["autoreset_mode"] to a gymnasium.vector.AutoresetMode.'
        ) from None


def has_time_limit(env: VectorEnv, config: EnvConfig) -> bool:
    """Whether the config sets a time limit, or `env` was made with Gymnasium's or ale-py's."""
    kwargs = env.spec.kwargs if env.spec else {}
    own_limit = kwargs.get("max_episode_steps") or kwargs.get("max_num_frames_per_episode")
    return bool(config.max_episode_steps or own_limit)


def takes_reset_mask(env: VectorEnv, mode: AutoresetMode) -> bool:
    """Whether `env` is known to reset only the environments in `options["reset_mask"]`.

    It cannot be asked. Some, such as CartPole's, ignore that option and reset them all.
    """
    inner = env.unwrapped
    # It goes by the name, since ale-py need not be installed.
    is_atari = any(kind.__name__ == "AtariVectorEnv" for kind in type(inner).__mro__)
    is_gymnasiums = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
    return mode == AutoresetMode.DISABLED or is_atari or is_gymnasiums
