"""Divides each batch among the buffers of a mix, with no I/O."""

import math
import numbers
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from sluice_client import arguments
from sluice_client.errors import ConfigError

# Shares are taken for the nearest simple fraction, so that 0.1 of 10 examples is exactly one.
_LARGEST_DENOMINATOR = 1_000_000
_SUM_TOLERANCE = 1e-5


class Split(NamedTuple):
    """How one batch is divided. Both tuples have an entry for each buffer."""

    counts: tuple[int, ...]  # Its examples in this batch.
    owed: tuple[int, ...]  # How far rounding has left it short so far, in the units of `Shares`.


class Shares:
    """Each buffer's share of a batch, and the rule for shares that are not whole numbers.

    Args:
        given: The user's mapping from the names of buffers to numbers that add up to 1.

    Attributes:
        buffers: The names, in the user's order, without those whose share is 0.

    Raises:
        ConfigError: A name or a share is bad, or the shares do not add up to 1.
    """

    def __init__(self, given: Mapping[Any, Any]) -> None:
        fractions = {
            arguments.stored_name("Each key of buffer", name): _as_fraction(name, share)
            for name, share in given.items()
        }
        total = float(sum(fractions.values()))
        if abs(total - 1) > _SUM_TOLERANCE:
            raise ConfigError(
                f"The shares in buffer add up to {total:g}. Make them add up to 1, as in "
                '{"online": 2 / 3, "demos": 1 / 3}.'
            )
        self.buffers = [name for name, share in fractions.items() if share]
        denominator = math.lcm(*(share.denominator for share in fractions.values()))
        self._units = [int(fractions[name] * denominator) for name in self.buffers]
        self._units_per_example = sum(self._units)

    def most_of(self, batch_size: int) -> list[int]:
        """Returns the most examples that each buffer can have in a batch."""
        return [-(-batch_size * units // self._units_per_example) for units in self._units]

    def split(self, batch_size: int, previous: Split | None) -> Split:
        """Divides the batch that comes after `previous`, which is None for the first.

        Each buffer gets its share, rounded down. The examples that remain go to the buffers that
        rounding has left shortest, one each, so no buffer drifts from its share.
        """
        counts = []
        owed = list(previous.owed) if previous else [0] * len(self._units)
        rounded_down = []
        for index, units in enumerate(self._units):
            count, remainder = divmod(batch_size * units, self._units_per_example)
            counts.append(count)
            owed[index] += remainder
            if remainder:
                rounded_down.append(index)
        rounded_down.sort(key=owed.__getitem__, reverse=True)
        for index in rounded_down[: batch_size - sum(counts)]:
            counts[index] += 1
            owed[index] -= self._units_per_example
        return Split(tuple(counts), tuple(owed))


def _as_fraction(name: str, share: Any) -> Fraction:
    is_number = isinstance(share, numbers.Real) and not isinstance(share, bool)
    if not is_number or not 0 <= share <= 1:
        raise ConfigError(f"The share of {name} must be a number from 0 to 1, but it is {share!r}.")
    return Fraction(float(share)).limit_denominator(_LARGEST_DENOMINATOR)
