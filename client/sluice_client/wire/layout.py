"""Describes what a row holds. A row is one time step of one environment, in named columns."""

import enum
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from sluice_client.errors import DataError

from .nest import Node, Path, leaf_paths

# The paths of the fields of a row with "nest" alignment: the user's nest, and the episode's end.
DATA = "data"
IS_LAST = "last"

# TF-Agents' step types.
FIRST = 0
MID = 1
LAST = 2

_RESERVED_PREFIX = "row/"  # Of the columns that a server adds to each row, such as "row/index".
# No array has more, and multiplying out a header full of huge sizes would take minutes.
_MOST_AXES = 64
_Size = Annotated[int, msgspec.Meta(ge=0)]


class RowKind(enum.IntEnum):
    """Says which call to the environment a row records.

    The numbers are stored, so a new kind gets a new number.
    """

    STEP = 0  # A call to `step`.
    RESET = 1  # The call that starts an episode. It is not a step.
    IDLE = 2  # The environment sat this call out, so there is no row.
    GAP = 3  # The row was withheld, and no window may span it.


def is_stored(kinds: np.ndarray) -> np.ndarray:
    """Returns a mask of the rows that go into replay: steps and resets, not idle rows or gaps."""
    return kinds < RowKind.IDLE.value


class Field(msgspec.Struct, frozen=True, array_like=True, dict=True):
    """One column of a row, such as the value at the path ("observation", "camera") in a nest."""

    path: Path
    dtype: Literal[
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]
    shape: Annotated[tuple[_Size, ...], msgspec.Meta(max_length=_MOST_AXES)] = ()

    @functools.cached_property
    def name(self) -> str:
        """The path as text, such as "observation/camera"."""
        return path_name(self.path)

    @property
    def nbytes(self) -> int:
        """The size of this field in one row."""
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)

    @functools.cached_property
    def must_be_finite(self) -> bool:
        """Whether a NaN or an infinity here spoils the row, as in an observation or a reward."""
        return self.path[:1] in (("observation",), ("reward",)) and self.dtype.startswith("float")

    def describe(self) -> str:
        """Returns the dtype and the shape in words, for an error message."""
        return f"{self.dtype} of shape {self.shape}"


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """The columns of a row, and how they line up in time.

    A "gymnasium" row is an action with what came back from it. A "trajectory" row is a TF-Agents
    `Trajectory` as it was given: an observation with the action taken from it. A "nest" row is
    whatever its user wrote, under `DATA`, and then whether it ends an episode, under `IS_LAST`.

    Attributes:
        nest: The containers of the user's nest, if that is the alignment.
    """

    alignment: Literal["gymnasium", "trajectory", "nest"]
    fields: tuple[Field, ...]
    nest: Node | None = None

    @classmethod
    def of_nest(cls, nest: Node, leaves: Sequence[Field]) -> "Layout":
        """Makes the layout of a user's rows, given a field for each of the nest's leaves."""
        fields = [Field((DATA, *leaf.path), leaf.dtype, leaf.shape) for leaf in leaves]
        return cls("nest", (*fields, Field((IS_LAST,), "bool")), nest)

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return sum(field.nbytes for field in self.fields)

    def check_names(self) -> None:
        """Raises `DataError` if two fields have one name, or a field has a name of Sluice's."""
        names = set()
        for field in self.fields:
            if field.name.startswith(_RESERVED_PREFIX):
                raise DataError(
                    f"{field.name} needs another name, since one that starts with "
                    f"'{_RESERVED_PREFIX}' is kept for Sluice's own columns"
                )
            if field.name in names:
                raise DataError(f"{field.name} is the name of two fields, so one needs another")
            names.add(field.name)

    def check_nest(self) -> None:
        """Raises `DataError` if the alignment is "nest", and the fields are not those of one."""
        if self.alignment != "nest":
            return
        paths = [field.path for field in self.fields[:-1]]
        if self.nest is None or list(leaf_paths(self.nest, (DATA,))) != paths:
            raise DataError("its fields are not the leaves of its nest")
        if self.fields[-1:] != (Field((IS_LAST,), "bool"),):
            raise DataError(f"its last field is not {IS_LAST}")

    def difference(self, other: "Layout", where: str = "on the server") -> str | None:
        """Describes the first way in which `other` differs, or returns None if it does not.

        The order of the fields does not count. `where` tells the user where `other` was found.
        """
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
    """Makes a path from a nest's keys. Any key that is not an integer becomes a string."""
    return tuple(
        key if isinstance(key, int) and not isinstance(key, bool) else str(key) for key in keys
    )


def path_name(path: Iterable[object]) -> str:
    """Joins a path with slashes. Keys are escaped, so that different paths get different names."""
    return "/".join(str(key).replace("%", "%25").replace("/", "%2F") for key in path)


class NotFinite(NamedTuple):
    """Where some rows hold a NaN or an infinity."""

    field_name: str  # The first field that has one.
    rows: np.ndarray  # A mask of the rows in which any field has one.


def first_not_finite(
    fields: Sequence[Field], columns: dict[str, np.ndarray], outer_rank: int
) -> NotFinite | None:
    """Looks for NaNs and infinities in the fields that must be finite. None means there are none.

    The first `outer_rank` axes of each column count rows, and the mask has their shape.
    """
    found: NotFinite | None = None
    for field in fields:
        if not field.must_be_finite:
            continue
        is_finite = np.isfinite(columns[field.name])
        if is_finite.all():
            continue
        bad_rows = ~is_finite.all(axis=tuple(range(outer_rank, is_finite.ndim)))
        if found is None:
            found = NotFinite(field.name, bad_rows)
        else:
            found = NotFinite(found.field_name, found.rows | bad_rows)
    return found
