"""Draws the return of some runs above their throughput, with Matplotlib.

Importing this module raises `ConfigError` if Sluice's `plot` extra is not installed.
"""

import io
import math
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core import install_advice

from .curves import Curves

try:
    from matplotlib import colormaps, style, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ConfigError(
        f"Plots need Sluice's `plot` extra ({error}). "
        f"Install it with `{install_advice.for_extra('plot')}`."
    ) from None

_INK = "#444444"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4c9b", "#777777")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A run's name may have dollar signs.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#bbbbbb",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _INK,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#ececec",
    "xtick.color": _INK,
    "ytick.color": _INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.15,
}
_EVALUATION_LINE: dict[str, Any] = {
    "linestyle": "--",
    "linewidth": 1,
    "marker": "o",
    "markersize": 4,
    "markerfacecolor": "white",
}
_RESUME_LINE: dict[str, Any] = {"linestyle": ":", "linewidth": 1.4}

_SMOOTHED_POINTS = 50  # A much longer throughput curve is also drawn as this many medians.
# A throughput is a spike, and may run off the plot, if it is this many times the usual high one.
_SPIKE_FACTOR = 4
_USUAL_HIGH_QUANTILE = 0.85
_HEADROOM = 1.2

_PLOTS_HEIGHT_INCHES = 5.4
_LEGEND_ROW_INCHES = 0.22
_LEGEND_WIDTH_CHARACTERS = 100
_LEGEND_KEY_CHARACTERS = 8  # The room that an entry takes beside its name.


def render(runs: dict[str, Curves], file_format: str) -> bytes:
    """The picture of these runs, by their names, as a "png", "svg" or "pdf" file's bytes."""
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(9, 5.6), layout="constrained")
        return_axes, speed_axes = figure.subplots(2, sharex=True, height_ratios=(5, 3))
        colours = dict(zip(runs, _colours(len(runs)), strict=False))
        top_speed = 0.0
        for name, curves in runs.items():
            _draw_returns(return_axes, curves, colours[name])
            speeds = _draw_throughput(speed_axes, curves, colours[name])
            top_speed = max(top_speed, _highest_without_spikes(speeds))
            for axes in (return_axes, speed_axes):
                _draw_resumes(axes, curves, colours[name])
        if not any(len(curves.returns) + len(curves.evaluations) for curves in runs.values()):
            note = "No episode has ended"
            return_axes.text(0.5, 0.5, note, ha="center", transform=return_axes.transAxes)
        return_axes.set_title("Mean return")
        speed_axes.set(title="Steps per second", xlabel="environment steps")
        speed_axes.set_xlim(left=0)
        speed_axes.set_ylim(0, _HEADROOM * top_speed or 1)
        for axis in (speed_axes.xaxis, speed_axes.yaxis):
            axis.set_major_formatter(ticker.EngFormatter(sep=""))
        _add_legend(figure, runs, colours)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150)
    return buffer.getvalue()


def _colours(count: int) -> Any:
    """At least that many different colours."""
    if count <= len(_COLOURS):
        return _COLOURS
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def _draw_returns(axes: Axes, curves: Curves, colour: Any) -> None:
    _draw_curve(axes, curves.returns, colour)
    steps, mean, deviation = curves.evaluations.T
    axes.fill_between(steps, mean - deviation, mean + deviation, color=colour, alpha=0.1, lw=0)
    axes.plot(steps, mean, color=colour, **_EVALUATION_LINE)


def _draw_throughput(axes: Axes, curves: Curves, colour: Any) -> np.ndarray:
    """Draws a long curve faintly, with its medians on top. Returns the speeds drawn on top."""
    points = curves.throughput
    if len(points) > 2 * _SMOOTHED_POINTS:
        axes.plot(*points.T, color=colour, lw=0.7, alpha=0.25)
        parts = np.array_split(points, _SMOOTHED_POINTS)
        points = np.array([np.median(part, axis=0) for part in parts])
    _draw_curve(axes, points, colour)
    return points[:, 1]


def _draw_curve(axes: Axes, points: np.ndarray, colour: Any) -> None:
    axes.plot(*points.T, color=colour, lw=1.7, marker="." if len(points) == 1 else None)


def _draw_resumes(axes: Axes, curves: Curves, colour: Any) -> None:
    for resumed_at in curves.resumes:
        axes.axvline(resumed_at, color=colour, clip_on=False, **_RESUME_LINE)


def _highest_without_spikes(speeds: np.ndarray) -> float:
    """A warm-up, in which nothing is trained, would otherwise flatten the rest of the curve."""
    if not len(speeds):
        return 0.0
    usual_high = np.quantile(speeds, _USUAL_HIGH_QUANTILE, method="nearest")
    return speeds[speeds <= _SPIKE_FACTOR * usual_high].max(initial=0)


def _add_legend(figure: Figure, runs: dict[str, Curves], colours: dict[str, Any]) -> None:
    """Puts a legend under the plots, and makes the figure tall enough for its rows."""
    names = list(runs)
    keys = [Line2D([], [], color=colours[name], lw=2) for name in names]
    if any(len(curves.evaluations) for curves in runs.values()):
        names.append("evaluation")
        keys.append(Line2D([], [], color=_INK, **_EVALUATION_LINE))
    if any(curves.resumes for curves in runs.values()):
        names.append("resumed")
        keys.append(Line2D([], [], color=_INK, **_RESUME_LINE))
    entry_width = max(map(len, names)) + _LEGEND_KEY_CHARACTERS
    columns = min(max(_LEGEND_WIDTH_CHARACTERS // entry_width, 1), len(names))
    figure.legend(keys, names, loc="outside lower center", ncols=columns)
    rows = math.ceil(len(names) / columns)
    figure.set_figheight(_PLOTS_HEIGHT_INCHES + _LEGEND_ROW_INCHES * rows)
