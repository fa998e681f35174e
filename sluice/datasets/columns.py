"""Checks a dataset's arrays against the fields and spaces of a task."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field
from sluice_core.envs.task import Task

from .steps import array_name

_log = logging.getLogger("sluice")

_TOLERANCE = 1e-5  # For a bound that was rounded on its way through another dtype.


@dataclasses.dataclass
class Column:
    """One field of replay, as a dataset gives it."""

    field: Field
    space: Any = None
    _warned: bool = False

    @property
    def name(self) -> str:
        return array_name(self.field)

    @property
    def optional(self) -> bool:
        return self.name.startswith("infos/")

    def checked(self, array: np.ndarray, label: str, offset: int = 0) -> np.ndarray:
        """`array` in the field's shape and dtype. It is `label[offset:]` to the user."""
        shape, wanted = array.shape[1:], self.field.shape
        if shape != wanted and not math.prod(shape) == math.prod(wanted) == 1:
            raise ConfigError(
                f"{label} has shape {shape} at each step, but the config's {self.field.name} has "
                f"{wanted}. Give the config of the environment that made the dataset."
            )
        if array.dtype.kind not in "biuf":
            raise ConfigError(f"{label} holds {array.dtype} values. Save it as numbers.")
        array = array.reshape(len(array), *wanted)
        with np.errstate(all="ignore"):
            result = array.astype(self.field.dtype, copy=False)

        def first(faulty: np.ndarray) -> str:
            place = tuple(np.argwhere(faulty)[0])
            return f"{label}[{offset + place[0]}] holds {array[place]}"

        if (unfit := ~np.isfinite(result) if result.dtype.kind == "f" else result != array).any():
            kind = "finite " * (result.dtype.kind == "f") + self.field.dtype
            raise ConfigError(f"{first(unfit)}, which is not a {kind}. Correct or remove it.")
        if self.space is not None and (outside := _outside(self.space, result)).any():
            problem = f"{first(outside)}, outside the config's {self.field.name} space {self.space}"
            if not isinstance(self.space, spaces.Box):
                raise ConfigError(f"{problem}. Correct it, or give the dataset's own config.")
            if self.name == "actions":
                raise ConfigError(f"{problem}. Clip or rescale the actions.")
            if not self._warned:  # Many environments overstep their own bounds.
                self._warned = True
                _log.warning("%s. Such observations are kept.", problem)
        return result


def of_task(task: Task) -> list[Column]:
    known = {leaf.field.name: leaf.space for leaf in task.observations}
    known["action"] = task.action_space
    return [Column(field, known.get(field.name)) for field in task.layout.fields]


def _outside(space: Any, values: np.ndarray) -> np.ndarray:
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
        if values.dtype.kind == "f":
            low, high = low.astype(np.float64), high.astype(np.float64)
            low, high = low - _TOLERANCE * (1 + abs(low)), high + _TOLERANCE * (1 + abs(high))
    elif isinstance(space, spaces.MultiBinary):
        low, high = 0, 1
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = space.start, space.start + (count - 1)
    return (values < low) | (values > high)
