"""The building blocks of a config section: its base class, its kinds of number and its error."""

from typing import Annotated

import msgspec
from msgspec import Meta

MAX_COUNT = 10**15  # Far more than any run needs, and still exact as a float.

# The kinds of number that a key can take. Each is a plain `int` or `float`, with bounds that
# msgspec checks when a config is loaded: `ge` is at least, `gt` more than, and `le` at most.

# A number of steps, updates or items, which may be huge.
Count = Annotated[int, Meta(ge=1, le=MAX_COUNT)]
CountOrZero = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
# A small number, such as a layer's width, a sequence's length or how many actors there are.
Size = Annotated[int, Meta(ge=1, le=65_536)]
# A real number with no upper bound, such as a learning rate or the weight of a loss.
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
# A share from 0 to 1, such as a discount or a probability.
Fraction = Annotated[float, Meta(ge=0, le=1)]
# A share that may not be 0, such as how far a target network moves in one update.
PositiveFraction = Annotated[float, Meta(gt=0, le=1)]
# A duration, such as a time-out.
Seconds = Annotated[float, Meta(gt=0, le=10**9)]

# A config key as its parts, such as ("agent", "hidden_sizes", "0").
Key = tuple[str, ...]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base class of a config section, whose fields are the section's keys."""


class BadKey(Exception):
    """A mistake in a config, with the keys that it concerns.

    The loader turns it into a `ConfigError` that begins with the file and line, or the flag, that
    set one of those keys.
    """

    def __init__(self, message: str, *keys: Key) -> None:
        super().__init__(message)
        self.keys = keys


def bad_keys(message: str, *keys: str) -> BadKey:
    """Returns a `BadKey` for keys that are given in dotted form, such as `replay.save`."""
    split_keys = [tuple(key.split(".")) for key in keys]
    return BadKey(message, *split_keys)


def check_not_larger(setting: tuple[str, int], limit: tuple[str, int], *, consequence: str) -> None:
    """Raises `BadKey` if one key's value exceeds another's.

    Args:
        setting: The dotted key that must not be the larger, and its value.
        limit: The dotted key that limits it, and its value.
        consequence: What would go wrong, as a clause that follows "so" in the error.
    """
    key, value = setting
    limit_key, limit_value = limit
    if value > limit_value:
        raise bad_keys(
            f"{key} ({value}) is larger than {limit_key} ({limit_value}), so {consequence}. "
            "Lower the first or raise the second.",
            key,
            limit_key,
        )
