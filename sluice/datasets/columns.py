"""Checks a dataset's arrays against the fields and spaces of the task that is to learn from it."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field, Layout
from sluice_core.envs.task import Task
from sluice_core.spaces.actions import is_action
from sluice_core.spaces.leaves import Leaf

from .steps import array_name, is_info

_log = logging.getLogger("sluice")

_TOLERANCE = 1e-5  # For a bound that was rounded on its way through another dtype.
_NUMERIC_KINDS = "biuf"  # NumPy's codes for bool, signed, unsigned and float.


@dataclasses.dataclass
class Column:
    """A field of replay that a dataset must fill, with the space that its values must lie in.

    Attributes:
        field: Its path, dtype and shape in replay.
        space: Its Gymnasium space, if it is a part of the action or of the observation.
    """

    field: Field
    space: Any = None
    _warned: bool = False

    @property
    def name(self) -> str:
        """The name of the dataset's array for this field."""
        return array_name(self.field)

    @property
    def optional(self) -> bool:
        """Whether a dataset may lack the array. Replay then holds zeros for it."""
        return is_info(self.name)

    def convert(self, array: np.ndarray, label: str, offset: int = 0) -> np.ndarray:
        """Returns a part of a dataset's array in the field's shape and dtype.

        Args:
            array: The values, with one entry for each step.
            label: What errors call the whole array.
            offset: Where this part begins in the whole array, so that errors can name the entry.

        Raises:
            ConfigError: The shape is wrong, or a value does not fit the dtype or the space. A
                `Box` observation that is out of bounds is only logged, once.
        """
        self._check_shape_and_kind(array, label)
        array = array.reshape(len(array), *self.field.shape)
        with np.errstate(all="ignore"):
            converted = array.astype(self.field.dtype, copy=False)

        def describe_first(faulty: np.ndarray) -> str:
            index = tuple(np.argwhere(faulty)[0])
            return f"{label}[{offset + index[0]}] holds {array[index]}"

        is_float = converted.dtype.kind == "f"
        unfit = ~np.isfinite(converted) if is_float else converted != array
        if unfit.any():
            wanted = f"finite {self.field.dtype}" if is_float else self.field.dtype
            raise ConfigError(
                f"{describe_first(unfit)}, which is not a {wanted}. Correct or remove it."
            )
        if self.space is not None:
            outside = _is_outside(self.space, converted)
            if outside.any():
                self._refuse_or_warn(describe_first(outside))
        return converted

    def _check_shape_and_kind(self, array: np.ndarray, label: str) -> None:
        shape = array.shape[1:]
        wanted = self.field.shape
        both_are_one_number = math.prod(shape) == 1 and math.prod(wanted) == 1
        if shape != wanted and not both_are_one_number:
            raise ConfigError(
                f"{label} has shape {shape} at each step, but the config's {self.field.name} has "
                f"{wanted}. Give the config of the environment that made the dataset."
            )
        if array.dtype.kind not in _NUMERIC_KINDS:
            raise ConfigError(f"{label} holds {array.dtype} values. Save it as numbers.")

    def _refuse_or_warn(self, entry: str) -> None:
        """Deals with an entry whose value is outside the space."""
        problem = f"{entry}, outside the config's {self.field.name} space {self.space}"
        if not isinstance(self.space, spaces.Box):
            raise ConfigError(f"{problem}. Correct it, or give the dataset's own config.")
        if is_action(self.field.name):
            raise ConfigError(f"{problem}. Clip or rescale the actions.")
        if not self._warned:  # Many environments overstep their own bounds.
            self._warned = True
            _log.warning("%s. Such observations are kept.", problem)


def of_task(task: Task) -> list[Column]:
    """A column for each field of the task's rows."""
    return of_layout(task.layout, [*task.observations, *task.actions])


def of_layout(layout: Layout, leaves: Sequence[Leaf]) -> list[Column]:
    """A column for each field of the rows of an environment, given its spaces' leaves."""
    field_spaces = {leaf.field.name: leaf.space for leaf in leaves}
    return [Column(field, field_spaces.get(field.name)) for field in layout.fields]


def _is_outside(space: Any, values: np.ndarray) -> np.ndarray:
    """For each value, whether it lies outside the space."""
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        low = space.low
        high = space.high
        if values.dtype.kind == "f":
            low = low.astype(np.float64)
            high = high.astype(np.float64)
            low = low - _TOLERANCE * (1 + abs(low))
            high = high + _TOLERANCE * (1 + abs(high))
    elif isinstance(space, spaces.MultiBinary):
        low = 0
        high = 1
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low = space.start
        high = space.start + (count - 1)
    return (values < low) | (values > high)
