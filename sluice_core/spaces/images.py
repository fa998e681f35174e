"""Which observations are images, and which encoder each gets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError

from .leaves import Leaf

# The least height and width from which each encoder's layers leave a pixel.
MINIMUM_SIZE = {"simple": 20, "nature_cnn": 36, "resnet": 15}


class Axes(NamedTuple):
    height: int
    width: int


def axes(shape: tuple[int, ...]) -> Axes:
    """Where an image's rows and columns are. Every other axis counts as channels."""
    if len(shape) == 2:
        return Axes(0, 1)
    channels_last = shape[-1] <= 4 or shape[-1] < shape[-3]
    return Axes(len(shape) - 2 - channels_last, len(shape) - 1 - channels_last)


def is_image(space: Any) -> bool:
    if not isinstance(space, spaces.Box) or not math.prod(space.shape):
        return False
    least_rank = 2 if space.dtype == np.uint8 else 3
    return least_rank <= len(space.shape) <= 4 and np.dtype(space.dtype).kind in "uf"


def choose_encoders(leaves: Sequence[Leaf], wanted: str) -> dict[str, str]:
    """The encoder of each leaf that gets one, by the leaf's name."""
    chosen = {}
    encoder = "simple" if wanted == "auto" else wanted
    for leaf in (leaf for leaf in leaves if wanted != "flatten" and is_image(leaf.space)):
        height, width = (leaf.field.shape[axis] for axis in axes(leaf.field.shape))
        if min(height, width) >= (least := MINIMUM_SIZE[encoder]):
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
