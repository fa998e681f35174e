"""Resizes the images in an observation and turns them gray, however deeply they are nested.

Gymnasium's image wrappers take only an observation that is one `Box`. This module applies their
functions to each image inside dicts and tuples.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from sluice_core.config.env import EnvConfig
from sluice_core.spaces.images import MAX_COLOUR_CHANNELS

_RGB_CHANNELS = 3
_RGBA_CHANNELS = 4


class Transform(NamedTuple):
    """A function on observations, and the space of its results."""

    space: Any
    apply: Callable[[Any], Any]


def for_space(space: Any, config: EnvConfig) -> Transform | None:
    """Returns the transform for `env.resize` and `env.grayscale`, or None if there is no image."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _for_nested_space(space, config)
    if _is_byte_image(space):
        return _for_image(space, config)
    return None


def _is_byte_image(space: Any) -> bool:
    """Whether `space` holds uint8 values from 0 to 255, with any channels on the last axis."""
    if not isinstance(space, spaces.Box) or space != spaces.Box(0, 255, space.shape, np.uint8):
        return False
    has_channels = len(space.shape) == 3 and space.shape[2] <= MAX_COLOUR_CHANNELS
    return has_channels or len(space.shape) == 2


def _for_nested_space(space: Any, config: EnvConfig) -> Transform | None:
    is_dict = isinstance(space, spaces.Dict)
    parts = dict(space.spaces if is_dict else enumerate(space.spaces))
    functions = {}
    for key in parts:
        transform = for_space(parts[key], config)
        if transform is not None:
            parts[key] = transform.space
            functions[key] = transform.apply
    if not functions:
        return None

    def apply(observation: Any) -> Any:
        values = {key: observation[key] for key in parts}
        for key, function in functions.items():
            values[key] = function(values[key])
        return values if is_dict else tuple(values.values())

    if is_dict:  # Given as pairs, the keys keep their order. Those of a dict would be sorted.
        return Transform(spaces.Dict(list(parts.items())), apply)
    return Transform(spaces.Tuple(parts.values()), apply)


def _for_image(space: spaces.Box, config: EnvConfig) -> Transform:
    functions: list[Callable[[Any], Any]] = []
    if config.grayscale and space.shape[2:] == (_RGBA_CHANNELS,):
        space = spaces.Box(0, 255, (*space.shape[:2], _RGB_CHANNELS), np.uint8)
        functions.append(lambda image: image[..., :_RGB_CHANNELS])
    # A wrapper needs an environment, from which it reads nothing but the space.
    stand_in: Any = gymnasium.Env()
    stand_in.observation_space = space
    if config.resize is not None:  # First, as grayscale is slow on a large frame.
        stand_in = wrappers.ResizeObservation(stand_in, (config.resize.height, config.resize.width))
        functions.append(stand_in.func)
    if config.grayscale and space.shape[2:] == (_RGB_CHANNELS,):
        stand_in = wrappers.GrayscaleObservation(stand_in)
        functions.append(stand_in.func)
    new_space = stand_in.observation_space

    def apply(image: Any) -> Any:
        for function in functions:
            image = function(image)
        return image.reshape(new_space.shape)  # OpenCV drops a single channel.

    return Transform(new_space, apply)
