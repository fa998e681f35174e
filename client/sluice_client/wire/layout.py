"""What a row holds: named columns with a dtype and a shape."""

import enum
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np

Path = tuple[str | int, ...]

FIRST, MID, LAST = 0, 1, 2  # TF-Agents' step types.


class RowKind(enum.IntEnum):
    """What a row is. The numbers are stored, so a new kind gets a new number."""

    STEP = 0
    RESET = 1  # The call that starts an episode. It is not a step.
    IDLE = 2  # The environment sat this call out, so there is no row.
    GAP = 3  # The row was withheld, and no window may span it.


class Field(msgspec.Struct, frozen=True, array_like=True, dict=True):
    """One column. Its path leads to the value in a nest, such as ("observation", "camera")."""

    path: Path
    dtype: Literal[
        "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
        "float16", "float32", "float64",
    ]  # fmt: skip
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] = ()

    @functools.cached_property
    def name(self) -> str:
        return path_name(self.path)

    @property
    def nbytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)

    @functools.cached_property
    def must_be_finite(self) -> bool:
        return self.path[:1] in (("observation",), ("reward",)) and self.dtype.startswith("float")

    def describe(self) -> str:
        return f"{self.dtype} of shape {self.shape}"


class Layout(msgspec.Struct, frozen=True):
    """The columns of a row, and how they line up in time.

    A "gymnasium" row is an action with what came back from it. A "trajectory" row is a TF-Agents
    `Trajectory` as it was given: an observation with the action taken from it.
    """

    alignment: Literal["gymnasium", "trajectory"]
    fields: tuple[Field, ...]

    @property
    def row_bytes(self) -> int:
        return sum(field.nbytes for field in self.fields)

    def difference(self, other: "Layout", where: str = "on the server") -> str | None:
        """The first way in which this differs from another layout, in words."""
        if self.alignment != other.alignment:
            return f"there are {self.alignment} rows here, but {other.alignment} rows {where}"
        here = {field.name: field.describe() for field in self.fields}
        there = {field.name: field.describe() for field in other.fields}
        for name in sorted(here.keys() | there.keys()):
            if here.get(name) != there.get(name):
                return (
                    f"{name} is {here.get(name, 'absent')} here, "
                    f"but {there.get(name, 'absent')} {where}"
                )
        return None


def as_path(keys: Iterable[object]) -> Path:
    return tuple(key if isinstance(key, int) else str(key) for key in keys)


def path_name(path: Iterable[object]) -> str:
    """A path as text. Keys are escaped, so that different paths get different names."""
    return "/".join(str(key).replace("%", "%25").replace("/", "%2F") for key in path)


def first_not_finite(
    fields: Sequence[Field], columns: dict[str, np.ndarray], outer_rank: int
) -> tuple[str, np.ndarray] | None:
    """The first field with a NaN or an infinity, and a mask of the rows where any field has one."""
    found: tuple[str, np.ndarray] | None = None
    for field in fields:
        if field.must_be_finite and not (finite := np.isfinite(columns[field.name])).all():
            rows = ~finite.all(axis=tuple(range(outer_rank, finite.ndim)))
            found = (field.name, rows) if found is None else (found[0], found[1] | rows)
    return found
