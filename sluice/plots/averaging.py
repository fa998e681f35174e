"""Makes a mean and a band of the curves of several seeds, which need not share their x."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

Band = Literal["stderr", "std", "range"]

# Seeds never log at quite the same x, so each counts this share of the whole width beyond its ends.
_END_MARGIN = 0.02


class Average(NamedTuple):
    """The mean of some curves. Each array has a value for each point.

    Attributes:
        x: Where the points are, in order.
        mean: The mean of the curves that count at that x.
        low: The band's lower edge. With only one curve there, it is the mean.
        high: Its upper edge.
        counts: How many curves count at that x.
        has_all: Whether every curve reaches that x.
    """

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    has_all: np.ndarray

    def stretches(self) -> list["Average"]:
        """Returns its parts between the points at which a curve stops counting.

        The mean jumps there, which a line across would show as learning or as a collapse.
        """
        later_starts = np.flatnonzero(np.diff(self.counts) < 0) + 1
        columns = (np.split(column, later_starts) for column in self)
        return [Average(*part) for part in zip(*columns, strict=True)]


def average(curves: Sequence[np.ndarray], band: Band, *, hold_last: bool = False) -> Average:
    """Averages curves, each an array of rows of x and value, which are joined by straight lines.

    The mean has the points of the curve that reaches furthest, and of others where they begin
    earlier. Empty curves are left out.

    Args:
        band: One standard error or one standard deviation to either side, or the lowest value to
            the highest.
        hold_last: Whether a curve that has ended goes on counting, with its last value.
    """
    curve_count = len(curves)
    curves = sorted((curve for curve in curves if len(curve)), key=lambda curve: -curve[-1, 0])
    if len(curves) <= 1:
        x, only = curves[0].T if curves else np.empty((2, 0))
        return Average(x, only, only, only, np.ones(len(x), int), np.full(len(x), curve_count == 1))

    x = curves[0][:, 0]
    margin = _END_MARGIN * x[-1]
    for curve in curves[1:]:
        x = np.concatenate([curve[curve[:, 0] < x[0] - margin, 0], x])
    values = np.array([np.interp(x, *curve.T) for curve in curves])  # [curves, points]
    has_begun = np.array([x >= curve[0, 0] - margin for curve in curves])
    has_ended = np.array([x > curve[-1, 0] + margin for curve in curves])
    reaches = has_begun & ~has_ended
    has_all = reaches.sum(axis=0) == curve_count
    counted = has_begun if hold_last else reaches
    count = counted.sum(axis=0)
    mean = values.mean(axis=0, where=counted)
    if band == "range":
        low = values.min(axis=0, where=counted, initial=np.inf)
        high = values.max(axis=0, where=counted, initial=-np.inf)
        return Average(x, mean, low, high, count, has_all)
    squares = np.square(values - mean).sum(axis=0, where=counted)
    deviation = np.sqrt(squares / np.maximum(count - 1, 1))
    half_width = deviation / np.sqrt(count) if band == "stderr" else deviation
    return Average(x, mean, mean - half_width, mean + half_width, count, has_all)
