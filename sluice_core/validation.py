"""The kinds of number that config keys take."""

from dataclasses import dataclass
from typing import Annotated

import msgspec


@dataclass(frozen=True)
class Bounds:
    least: float | None = None
    above: float | None = None
    most: float | None = None


Count = Annotated[int, Bounds(least=1, most=10**15)]
CountOrZero = Annotated[int, Bounds(least=0, most=10**15)]
Size = Annotated[int, Bounds(least=1, most=65_536)]
Positive = Annotated[float, Bounds(above=0)]
NonNegative = Annotated[float, Bounds(least=0)]
Fraction = Annotated[float, Bounds(least=0, most=1)]
Rate = Annotated[float, Bounds(above=0, most=1)]
Seconds = Annotated[float, Bounds(above=0, most=10**9)]

Key = tuple[str, ...]


class BadKey(Exception):
    """What is wrong, with the keys involved. The loader adds where they were set."""

    def __init__(self, message: str, *keys: Key) -> None:
        super().__init__(message)
        self.keys = keys


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A section of the config, whose fields are its keys."""


def bad_keys(message: str, *keys: str) -> BadKey:
    """The error for keys that cannot work together, each given as `section.key`."""
    return BadKey(message, *(tuple(key.split(".")) for key in keys))


def check_not_larger(setting: tuple[str, int], limit: tuple[str, int], *, consequence: str) -> None:
    """Raises `BadKey` if `setting` exceeds `limit`. Each is a key with its value."""
    key, value = setting
    limit_key, limit_value = limit
    if value > limit_value:
        raise bad_keys(
            f"{key} ({value}) is larger than {limit_key} ({limit_value}), so {consequence}. "
            "Lower the first or raise the second.",
            key,
            limit_key,
        )
