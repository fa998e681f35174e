"""Draws a plot for each metric of some runs, with one legend for all, with Matplotlib.

Importing this module raises `ConfigError` if Sluice's `plot` extra is not installed.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core import install_advice

from .averaging import Band
from .curves import XAxis
from .grouping import Group
from .labels import group_labels
from .metrics import THROUGHPUT, Metric

try:
    from matplotlib import colormaps, style, ticker
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    from . import panel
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
_BAND_NAMES = {
    "stderr": "± standard error of seeds",
    "std": "± standard deviation of seeds",
    "range": "lowest to highest seed",
}
_TIME_UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))
_LEAST_UNITS = 3  # Time is shown in the largest unit of which the axis has so many.

_WIDTH_INCHES = 9
_FIRST_PLOT_INCHES = 3.4
_LATER_PLOT_INCHES = 2.0
_ONLY_PLOT_INCHES = 4.6
_LEGEND_ROW_INCHES = 0.22
_LEGEND_WIDTH_CHARACTERS = 110
_LEGEND_KEY_CHARACTERS = 8  # The room that an entry takes beside its name.
_LONGEST_LEGEND_LINE = 95


def render(
    groups: Sequence[Group], metrics: Sequence[Metric], x_axis: XAxis, band: Band, file_format: str
) -> bytes:
    """Returns the picture of these groups of runs, as a "png", "svg" or "pdf" file's bytes."""
    heights = [_FIRST_PLOT_INCHES] + [_LATER_PLOT_INCHES] * (len(metrics) - 1)
    with style.context(["default", _STYLE]):
        size = (_WIDTH_INCHES, max(sum(heights), _ONLY_PLOT_INCHES))
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.subplots(len(metrics), sharex=True, squeeze=False, height_ratios=heights)
        colours = _colours(len(groups))
        panels = []
        for axes, metric in zip(grid[:, 0], metrics, strict=True):
            plot = panel.Panel(axes, metric, x_axis, band)
            for group, colour in zip(groups, colours, strict=True):
                plot.draw([run.curves for run in group.runs], colour)
            plot.finish()
            if metric.name == THROUGHPUT:
                axes.yaxis.set_major_formatter(ticker.FuncFormatter(_short_count))
            panels.append(plot)
        _label_x_axis(grid[-1, 0], x_axis)

        keys = [Line2D([], [], color=colour, lw=2) for colour in colours]
        entries = list(zip(group_labels(groups), keys, strict=True))
        _add_legend(figure, [*entries, *_entries_for_styles(groups, panels, band)])
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150)
    return buffer.getvalue()


def _colours(count: int) -> Any:
    """That many different colours."""
    if count <= len(_COLOURS):
        return _COLOURS[:count]
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def _short_count(value: float, _position: int) -> str:
    """A tick's label, such as 20k. Below 1 it has no prefix, since 500m would be misread."""
    return ticker.EngFormatter(sep="")(value) if value >= 1 else f"{value:g}"


def _label_x_axis(axes: Axes, x_axis: XAxis) -> None:
    axes.set_xlim(left=0)
    if x_axis != "time":
        axes.set_xlabel("environment steps" if x_axis == "steps" else "updates")
        axes.xaxis.set_major_formatter(ticker.FuncFormatter(_short_count))
        return
    _, end = axes.get_xlim()
    fitting_units = (unit for unit in _TIME_UNITS if end >= _LEAST_UNITS * unit[1])
    name, seconds = next(fitting_units, _TIME_UNITS[-1])
    round_values = ticker.AutoLocator().tick_values(0, end / seconds)
    ticks = [tick for tick in round_values if tick * seconds <= end]
    axes.set_xticks([tick * seconds for tick in ticks], [f"{tick:g}" for tick in ticks])
    axes.set_xlabel(f"wall-clock {name} of training")


def _entries_for_styles(
    groups: Sequence[Group], panels: Sequence[panel.Panel], band: Band
) -> list[tuple[str, Artist]]:
    """The legend's names and keys for each kind of line or band that the plots have."""
    entries: list[tuple[str, Artist]] = []
    if any(plot.has_evaluations for plot in panels):
        entries.append(("evaluation", Line2D([], [], color=_INK, **panel.EVALUATION_LINE)))
    if any(len(group.runs) > 1 for group in groups):
        entries.append((_BAND_NAMES[band], Patch(color=_INK, alpha=panel.BAND_ALPHA, lw=0)))
    if any(plot.has_fewer_seeds for plot in panels):
        key = Line2D([], [], color=_INK, alpha=panel.FEWER_SEEDS_ALPHA, **panel.TRAINING_LINE)
        entries.append(("not every seed", key))
    if any(len(group.runs) == 1 and group.runs[0].curves.resumes for group in groups):
        entries.append(("resumed", Line2D([], [], color=_INK, **panel.RESUME_LINE)))
    return entries


def _add_legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """Puts a legend under the plots, and makes the figure taller by its rows."""
    wrapped = [textwrap.wrap(name, _LONGEST_LEGEND_LINE) for name, _ in entries]
    lines = [line for name in wrapped for line in name]
    entry_width = max(map(len, lines), default=0) + _LEGEND_KEY_CHARACTERS
    columns = min(max(_LEGEND_WIDTH_CHARACTERS // entry_width, 1), len(entries))
    keys = [key for _, key in entries]
    names = ["\n".join(name) for name in wrapped]
    figure.legend(keys, names, loc="outside lower center", ncols=columns)
    rows = math.ceil(len(lines) / columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * rows)
