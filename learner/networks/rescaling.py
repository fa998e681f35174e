"""Takes the units out of bounded values, so that networks learn alike whatever those units are."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from .layers import Variables

# Environments write "no bound" as infinity, as 1e10, or as the largest number of a dtype.
LARGEST_BOUND = 1e9

_PREFIX = "rescaling/"


class Rescaling:
    """Maps a value x to (x - offset) / unit, entry by entry.

    The two are variables, so that a run keeps the map with which it began.

    Args:
        offset: The value that becomes 0, in the shape of one value.
        unit: The distance from there that becomes 1.

    Attributes:
        is_identity: Whether it was made to change nothing. It then has no variables.
    """

    def __init__(self, offset: np.ndarray, unit: np.ndarray) -> None:
        self.is_identity = bool((offset == 0).all() and (unit == 1).all())
        self._variables: Variables = {}
        if not self.is_identity:
            self._variables["offset"] = _variable(offset)
            self._variables["unit"] = _variable(unit)

    def named_variables(self, name: str) -> Variables:
        """Returns the variables under their names in checkpoints."""
        return {f"{_PREFIX}{name}/{key}": variable for key, variable in self._variables.items()}

    def switch_off(self) -> None:
        """Has it change nothing, until a checkpoint's values are loaded into its variables."""
        for name, variable in self._variables.items():
            variable.assign(_neutral(name, variable.shape))

    def apply(self, values: tf.Tensor) -> tf.Tensor:
        """Rescales a batch of float32 values."""
        if self.is_identity:
            return values
        return (values - self._variables["offset"]) / self._variables["unit"]

    def undo(self, values: tf.Tensor) -> tf.Tensor:
        """Puts a batch of rescaled values back into their own units."""
        if self.is_identity:
            return values
        return values * self._variables["unit"] + self._variables["offset"]


def are_bounded(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Returns for each entry whether it has two bounds, and room between them."""
    return (low > -LARGEST_BOUND) & (low < high) & (high < LARGEST_BOUND)


def between(
    low: np.ndarray, high: np.ndarray, *, new_low: float = -1, where: np.ndarray | bool = True
) -> Rescaling:
    """Returns the map from these bounds onto `new_low` and 1.

    It leaves alone the entries that are not bounded, and those for which `where` is false.
    """
    is_rescaled = are_bounded(low, high) & where
    low = np.where(is_rescaled, low.astype(np.float64), new_low)
    high = np.where(is_rescaled, high.astype(np.float64), 1)
    unit = (high - low) / (1 - new_low)
    return Rescaling(offset=high - unit, unit=unit)


def identity_for(variables: Variables) -> dict[str, np.ndarray]:
    """Returns values for those of the variables that rescale, with which they change nothing.

    They stand in for the arrays that a checkpoint lacks if its networks saw unscaled values.
    """
    return {
        name: _neutral(name, variable.shape)
        for name, variable in variables.items()
        if name.startswith(_PREFIX)
    }


def in_effect(arrays: Mapping[str, np.ndarray]) -> list[str]:
    """Returns the names of those of a checkpoint's arrays that rescale, and change something."""
    return [
        name
        for name, array in arrays.items()
        if name.startswith(_PREFIX) and (array != _neutral(name, array.shape)).any()
    ]


def _neutral(name: str, shape: Sequence[int]) -> np.ndarray:
    """The value with which an offset or a unit changes nothing."""
    return np.full(shape, name.endswith("unit"), np.float32)


def _variable(values: np.ndarray) -> tf.Variable:
    return tf.Variable(values.astype(np.float32), trainable=False)
