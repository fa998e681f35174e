"""Decides which arrays of an observation are images, and which encoder each of them gets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError

from .leaves import Leaf

# The least height and width from which each encoder's layers leave a pixel.
MINIMUM_SIZE = {"simple": 20, "nature_cnn": 36, "resnet": 15}
# A last axis this short holds channels, since RGBA has four.
MAX_COLOUR_CHANNELS = 4


class Axes(NamedTuple):
    """The positions of an image's height and width in its shape."""

    height: int
    width: int


def axes(shape: tuple[int, ...]) -> Axes:
    """Finds the height and width in an image's shape. Every other axis counts as channels."""
    if len(shape) == 2:
        return Axes(0, 1)
    channels_last = shape[-1] <= MAX_COLOUR_CHANNELS or shape[-1] < shape[-3]
    width_axis = len(shape) - 2 if channels_last else len(shape) - 1
    return Axes(height=width_axis - 1, width=width_axis)


def is_image(space: Any) -> bool:
    """Whether `space` is a `Box` that is shaped like an image.

    That takes three or four axes of floats or unsigned integers. For uint8, two axes are enough.
    """
    if not isinstance(space, spaces.Box) or not math.prod(space.shape):
        return False
    least_rank = 2 if space.dtype == np.uint8 else 3
    return least_rank <= len(space.shape) <= 4 and np.dtype(space.dtype).kind in "uf"


def choose_encoders(leaves: Sequence[Leaf], wanted: str) -> dict[str, str]:
    """Returns the convolutional encoder of each leaf that gets one, by the name of its field.

    Args:
        leaves: The arrays of the observation.
        wanted: The value of `agent.encoder`. "auto" gives "simple" to each image that is large
            enough for it, and "flatten" gives no image an encoder.

    Raises:
        ConfigError: `wanted` names an encoder, and an image is too small for it or there is none.
    """
    if wanted == "flatten":
        return {}
    chosen = {}
    encoder = "simple" if wanted == "auto" else wanted
    for leaf in leaves:
        if not is_image(leaf.space):
            continue
        height, width = (leaf.field.shape[axis] for axis in axes(leaf.field.shape))
        least = MINIMUM_SIZE[encoder]
        if min(height, width) >= least:
            chosen[leaf.field.name] = encoder
        elif wanted != "auto":
            raise ConfigError(
                f"agent.encoder is {encoder}, which needs images of at least {least}x{least}, but "
                f"{leaf.field.name} is {width}x{height}. Enlarge it with env.resize, or choose "
                "another encoder; flatten takes any size."
            )
    if wanted in MINIMUM_SIZE and not chosen:
        raise ConfigError(
            f"agent.encoder is {wanted}, but the environment observes no image. Remove it, or set "
            "env.pixels to learn from rendered frames."
        )
    return chosen
