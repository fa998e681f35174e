"""Gymnasium's wrappers, as the config's `env` section asks for them."""

import difflib
import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from sluice_client.errors import ConfigError
from sluice_core import user_code
from sluice_core.config.env import EnvConfig, WrapperConfig
from sluice_core.spaces.leaves import nest, observation_leaves

_Transform = tuple[Any, Callable[[Any], Any]]  # The new space, and the way into it.


def apply(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Or pygame looks for a sound card to render.
    try:
        for number, wrapper in enumerate(config.wrappers):
            env = _named(env, wrapper, f"env.wrappers.{number}")
        if config.action_repeat > 1:
            env = wrappers.RepeatAction(env, config.action_repeat)
        if config.pixels is not None:
            env = _rendered(env, config)
        if config.resize is not None or config.grayscale:
            if (transform := _on_images(env.observation_space, config)) is None:
                raise ConfigError(
                    f"env.resize and env.grayscale need uint8 images from 0 to 255 with their "
                    f"channels last, but {config.id} observes {env.observation_space}. "
                    "Set env.pixels, or remove them."
                )
            env = wrappers.TransformObservation(_checked(env), transform[1], transform[0])
    except gymnasium.error.DependencyNotInstalled as error:
        missing = str(error).split(",")[0]
        raise ConfigError(f"env: {missing}. Install Sluice with its `all` extra.") from None
    if config.frame_stack > 1:
        env = wrappers.FrameStackObservation(_checked(env), config.frame_stack)
    return env


def _checked(env: gymnasium.Env) -> gymnasium.Env:
    """Names what is wrong with an observation, which the next wrapper would hide or choke on.

    It also copies: a stack keeps what it is given, and some environments draw into one buffer.
    """
    leaves = list(observation_leaves(env.observation_space))

    def check(observation: Any) -> Any:
        return nest(leaves, [leaf.extract(observation).astype(leaf.field.dtype) for leaf in leaves])

    return wrappers.TransformObservation(env, check, env.observation_space)


def _named(env: gymnasium.Env, config: WrapperConfig, key: str) -> gymnasium.Env:
    if ":" in config.name:
        wrapper = user_code.find_callable(key, config.name)
    elif config.name == "FrameStackObservation":
        raise ConfigError(f"{key} would store each frame many times. Use env.frame_stack.")
    elif config.name in ("NormalizeObservation", "NormalizeReward"):
        raise ConfigError(
            f"{key} keeps statistics that a resume, an evaluation and an export would not have. "
            "Use PPO's agent.normalize_observations and agent.normalize_rewards."
        )
    elif config.name in wrappers.__all__:
        wrapper = getattr(wrappers, config.name)
    else:
        close = difflib.get_close_matches(config.name, wrappers.__all__, n=1)
        fix = f"Did you mean {close[0]}?" if close else "Give your own as module:Name."
        raise ConfigError(f"{key}: Gymnasium has no wrapper {config.name!r}. {fix}")
    kwargs = {k: tuple(v) if isinstance(v, list) else v for k, v in config.kwargs.items()}
    try:
        return wrapper(env, **kwargs)
    except (TypeError, ValueError, AssertionError, AttributeError) as error:
        raise ConfigError(
            f"{key}: {config.name} refused its kwargs or the environment: {error!r}."
        ) from None


def _rendered(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    try:
        return wrappers.AddRenderObservation(env, render_only=config.pixels == "only")
    except gymnasium.error.DependencyNotInstalled:
        raise
    except Exception as error:
        raise ConfigError(
            f"env.pixels: {config.id} gave no rgb_array frame: {error!r}. Without a screen, MuJoCo "
            "needs MUJOCO_GL=egl or osmesa."
        ) from None


def _on_images(space: Any, config: EnvConfig) -> _Transform | None:
    """Gymnasium's image wrappers take only a bare Box, so this reaches into dicts and tuples."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        is_dict = isinstance(space, spaces.Dict)
        parts = dict(space.spaces if is_dict else enumerate(space.spaces))  # type: ignore[arg-type]
        found = {k: t for k, part in parts.items() if (t := _on_images(part, config)) is not None}
        if not found:
            return None
        new = {key: found[key][0] if key in found else part for key, part in parts.items()}

        def convert(value: Any) -> Any:
            values = {k: found[k][1](value[k]) if k in found else value[k] for k in parts}
            return values if is_dict else tuple(values.values())

        return spaces.Dict(list(new.items())) if is_dict else spaces.Tuple(new.values()), convert
    if (
        not isinstance(space, spaces.Box)
        or space != spaces.Box(0, 255, space.shape, np.uint8)
        or not (len(space.shape) == 2 or (len(space.shape) == 3 and space.shape[2] <= 4))
    ):
        return None
    stand_in: Any = gymnasium.Env()
    stand_in.observation_space = space
    steps: list[Callable[[Any], Any]] = []
    if config.grayscale and space.shape[2:] == (4,):  # RGBA.
        stand_in.observation_space = space = spaces.Box(0, 255, (*space.shape[:2], 3), np.uint8)
        steps.append(lambda image: image[..., :3])
    if config.resize is not None:  # First, as grayscale is slow on a large frame.
        stand_in = wrappers.ResizeObservation(stand_in, (config.resize.height, config.resize.width))
        steps.append(stand_in.func)
    if config.grayscale and space.shape[2:] == (3,):
        stand_in = wrappers.GrayscaleObservation(stand_in)
        steps.append(stand_in.func)

    def transform(image: Any) -> Any:
        for step in steps:
            image = step(image)
        return image.reshape(stand_in.observation_space.shape)  # OpenCV drops a single channel.

    return stand_in.observation_space, transform
