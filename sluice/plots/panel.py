"""Draws one metric of some runs on one pair of axes. It needs Matplotlib, an optional extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sluice_core.envs.info_metrics import SUCCESS_RATE

from . import metrics
from .averaging import Average, Band, average
from .curves import Curves, XAxis
from .metrics import Metric

TRAINING_LINE: dict[str, Any] = {"linewidth": 1.7}
EVALUATION_LINE: dict[str, Any] = {
    "linestyle": "--",
    "linewidth": 1,
    "marker": "o",
    "markersize": 4,
    "markerfacecolor": "white",
}
RESUME_LINE: dict[str, Any] = {"linestyle": ":", "linewidth": 1.4}
FEWER_SEEDS_ALPHA = 0.4
BAND_ALPHA = 0.18

_EVALUATION_BAND_ALPHA = 0.08
_TITLES = {
    metrics.RETURN: "Mean return",
    SUCCESS_RATE: "Success rate",
    metrics.THROUGHPUT: "Steps per second",
}
_SMOOTHED_POINTS = 50  # A much longer throughput curve is drawn as this many medians.
# A throughput is a spike, and may run off the plot, if it is this many times the usual high one.
_SPIKE_FACTOR = 4
_USUAL_HIGH_QUANTILE = 0.85
_HEADROOM = 1.2


class Panel:
    """The plot of one metric. Call `draw` for each group of runs, and then `finish`.

    Attributes:
        has_evaluations: Whether it has drawn any evaluation.
        has_fewer_seeds: Whether any mean has a part that not all of its group's runs reach.
    """

    def __init__(self, axes: Axes, metric: Metric, x_axis: XAxis, band: Band) -> None:
        self.has_evaluations = False
        self.has_fewer_seeds = False
        self._axes = axes
        self._metric = metric
        self._x_axis = x_axis
        self._band = band
        self._is_empty = True
        self._top_speed = 0.0

    def draw(self, runs: Sequence[Curves], colour: Any) -> None:
        """Draws the mean of these runs with its band, or one run with its resumes."""
        self._draw_training(runs, colour)
        self._draw_evaluations(runs, colour)
        if len(runs) == 1:
            for resumed_at in runs[0].resumes:
                self._axes.axvline(resumed_at, color=colour, clip_on=False, **RESUME_LINE)

    def finish(self) -> None:
        """Gives the plot its title and its range."""
        axes = self._axes
        name = self._metric.name
        title = _TITLES.get(name, name)
        if not self._metric.in_training:
            title += ", in evaluation"
        elif not self._metric.in_evaluation:
            title += ", in training"
        axes.set_title(title)
        if self._is_empty:
            note = "No episode has ended" if name == metrics.RETURN else "No value yet"
            axes.text(0.5, 0.5, note, ha="center", transform=axes.transAxes)
        if name == metrics.THROUGHPUT:
            axes.set_ylim(0, _HEADROOM * self._top_speed or 1)
        elif name == SUCCESS_RATE:
            axes.set_ylim(-0.04, 1.04)

    def _draw_training(self, runs: Sequence[Curves], colour: Any) -> None:
        curves = [self._metric.training_points(run) for run in runs]
        is_throughput = self._metric.name == metrics.THROUGHPUT
        if is_throughput:
            if len(runs) == 1 and _is_long(curves[0]):
                self._axes.plot(*curves[0].T, color=colour, lw=0.7, alpha=0.25)
            curves = [_medians(curve) if _is_long(curve) else curve for curve in curves]
        mean = self._average(curves)
        if is_throughput:
            self._top_speed = max(self._top_speed, _highest_without_spikes(mean.high))
        for stretch in mean.stretches():
            self._draw_band(stretch, colour, BAND_ALPHA)
            self._draw_mean(stretch, colour, TRAINING_LINE)

    def _draw_evaluations(self, runs: Sequence[Curves], colour: Any) -> None:
        mean = self._average([self._metric.evaluation_points(run) for run in runs])
        if not len(mean.x):
            return
        self.has_evaluations = True
        if len(runs) > 1:  # As a second band, it would blur that of the training curve.
            self._axes.vlines(mean.x, mean.low, mean.high, color=colour, alpha=0.6, lw=1)
        elif self._metric.name == metrics.RETURN:
            deviation = _deviation_of_returns(runs[0], mean.x)
            spread = mean._replace(low=mean.mean - deviation, high=mean.mean + deviation)
            self._draw_band(spread, colour, _EVALUATION_BAND_ALPHA)
        for stretch in mean.stretches():
            self._draw_mean(stretch, colour, EVALUATION_LINE)

    def _average(self, curves: Sequence[np.ndarray]) -> Average:
        # Seeds that take the same steps end at different times, and each then has its last result.
        return average(curves, self._band, hold_last=self._x_axis == "time")

    def _draw_band(self, mean: Average, colour: Any, alpha: float) -> None:
        if len(mean.x) == 1:  # A band would have no width.
            self._axes.vlines(mean.x, mean.low, mean.high, color=colour, alpha=alpha, lw=6)
        else:
            self._axes.fill_between(mean.x, mean.low, mean.high, color=colour, alpha=alpha, lw=0)

    def _draw_mean(self, mean: Average, colour: Any, line: dict[str, Any]) -> None:
        """Draws the line, which is faint where not every run has got to."""
        if not len(mean.x):
            return
        self._is_empty = False
        if len(mean.x) == 1:
            line = {"marker": "."} | line
        if not mean.has_all.all():
            self.has_fewer_seeds = True
            self._axes.plot(mean.x, mean.mean, color=colour, alpha=FEWER_SEEDS_ALPHA, **line)
        self._axes.plot(mean.x[mean.has_all], mean.mean[mean.has_all], color=colour, **line)


def _deviation_of_returns(run: Curves, x: np.ndarray) -> np.ndarray:
    """The standard deviation over the episodes of each of a run's evaluations."""
    points = run.evaluation.get("std_return")
    return np.zeros_like(x) if points is None or not len(points) else np.interp(x, *points.T)


def _is_long(curve: np.ndarray) -> bool:
    return len(curve) > 2 * _SMOOTHED_POINTS


def _medians(curve: np.ndarray) -> np.ndarray:
    return np.array([np.median(part, axis=0) for part in np.array_split(curve, _SMOOTHED_POINTS)])


def _highest_without_spikes(speeds: np.ndarray) -> float:
    """A warm-up, in which nothing is trained, would otherwise flatten the rest of the curve."""
    if not len(speeds):
        return 0.0
    usual_high = np.quantile(speeds, _USUAL_HIGH_QUANTILE, method="nearest")
    return speeds[speeds <= _SPIKE_FACTOR * usual_high].max(initial=0)
