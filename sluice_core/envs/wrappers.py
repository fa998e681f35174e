"""Wraps an environment in the Gymnasium wrappers that the config's `env` section asks for."""

import contextlib
import difflib
import traceback
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.vector import VectorEnv

from sluice_client.errors import ConfigError
from sluice_core import user_code
from sluice_core.config.env import EnvConfig, WrapperConfig
from sluice_core.spaces.leaves import from_leaves, observation_leaves

from . import image_transforms
from .action_masks import ActionMasked
from .auto_fire import with_auto_fire


def apply(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    """Returns `env` inside the wrappers that `config` asks for.

    From the inside out, they are `wrappers`, `auto_fire`, `action_repeat`, `pixels`, `resize`,
    `grayscale`, `action_mask` and `frame_stack`. Raises `ConfigError` if one is unknown or does
    not suit the environment.
    """
    with _explaining_missing_packages():
        env = _with_named_wrappers(env, config, wrappers)
        if config.auto_fire:
            env = with_auto_fire(env)
        if config.action_repeat > 1:
            env = wrappers.RepeatAction(env, config.action_repeat)
        if config.pixels is not None:
            env = _with_rendered_frames(env, config)
    return with_frame_stack(with_observation_transforms(env, config), config)


def apply_to_vector(env: VectorEnv, config: EnvConfig) -> Any:
    """Returns a vector environment inside `config.wrappers`, which must be vector wrappers."""
    with _explaining_missing_packages():
        return _with_named_wrappers(env, config, wrappers.vector)


def with_observation_transforms(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    """Applies the wrappers that keep no state: `resize`, `grayscale` and `action_mask`."""
    if config.resize is not None or config.grayscale:
        with _explaining_missing_packages():
            env = _with_transformed_images(env, config)
    if config.action_mask is not None:
        env = ActionMasked(env, config.action_mask)
    return env


def with_frame_stack(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    """Applies `frame_stack`. An episode's first frame stands in for those before it."""
    if config.frame_stack == 1:
        return env
    return wrappers.FrameStackObservation(_checked(env), config.frame_stack)


@contextlib.contextmanager
def _explaining_missing_packages() -> Iterator[None]:
    try:
        yield
    except gymnasium.error.DependencyNotInstalled as error:
        missing = str(error).split(",")[0]
        raise ConfigError(f"env: {missing}. Install Sluice with its `all` extra.") from None


def _checked(env: gymnasium.Env) -> gymnasium.Env:
    """Wraps `env` so that each observation is checked against its space, and copied.

    The check names a fault that the next wrapper would hide or fail on. The copy is needed because
    a frame stack keeps what it is given, and some environments draw into one buffer.
    """
    space = env.observation_space
    leaves = observation_leaves(space)

    def check(observation: Any) -> Any:
        copies = [leaf.extract(observation).astype(leaf.field.dtype) for leaf in leaves]
        return from_leaves(space, iter(copies))

    return wrappers.TransformObservation(env, check, space)


def _with_named_wrappers(env: Any, config: EnvConfig, library: types.ModuleType) -> Any:
    """Applies `config.wrappers`. A name without a module is looked up in `library`."""
    for number, wrapper in enumerate(config.wrappers):
        env = _with_named_wrapper(env, wrapper, f"env.wrappers.{number}", library)
    return env


def _with_named_wrapper(
    env: Any, config: WrapperConfig, key: str, library: types.ModuleType
) -> Any:
    if ":" in config.name:
        wrapper = user_code.find_callable(key, config.name)
    elif config.name == "FrameStackObservation":
        raise ConfigError(f"{key} would store each frame many times. Use env.frame_stack.")
    elif config.name in ("NormalizeObservation", "NormalizeReward"):
        raise ConfigError(
            f"{key} keeps statistics that a resume, an evaluation and an export would not have. "
            "Use PPO's agent.normalize_observations and agent.normalize_rewards."
        )
    elif config.name in library.__all__:
        wrapper = getattr(library, config.name)
    elif config.name in wrappers.__all__:
        raise ConfigError(
            f"{key}: {config.name} wraps a single environment, and env.vector needs one of "
            "gymnasium.wrappers.vector. Remove it, or set env.vector to false."
        )
    else:
        similar = difflib.get_close_matches(config.name, library.__all__, n=1)
        fix = f"Did you mean {similar[0]}?" if similar else "Give your own as module:Name."
        raise ConfigError(f"{key}: Gymnasium has no wrapper {config.name!r}. {fix}")
    # YAML has no tuples, and wrappers expect one for a shape.
    kwargs = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in config.kwargs.items()
    }
    try:
        return wrapper(env, **kwargs)
    except (TypeError, ValueError, AssertionError, AttributeError) as error:
        # Gymnasium's vector wrappers check the autoreset mode by an `assert` with no message.
        last_line = traceback.extract_tb(error.__traceback__)[-1].line
        reason = repr(error) if str(error) else f"`{last_line}` failed"
        raise ConfigError(
            f"{key}: {config.name} refused its kwargs or the environment: {reason}."
        ) from None


def _with_transformed_images(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    transform = image_transforms.for_space(env.observation_space, config)
    if transform is None:
        raise ConfigError(
            "env.resize and env.grayscale need uint8 images from 0 to 255 with their "
            f"channels last, but {config.id} observes {env.observation_space}. "
            "Set env.pixels, or remove them."
        )
    return wrappers.TransformObservation(_checked(env), transform.apply, transform.space)


def _with_rendered_frames(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    try:
        return wrappers.AddRenderObservation(env, render_only=config.pixels == "only")
    except gymnasium.error.DependencyNotInstalled:
        raise
    except Exception as error:
        raise ConfigError(
            f"env.pixels: {config.id} gave no rgb_array frame: {error!r}. Without a screen, MuJoCo "
            "needs MUJOCO_GL=egl or osmesa."
        ) from None
