"""Draws runs' return above their throughput."""

import io
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError

from .curves import Curves

try:
    from matplotlib import colormaps, style, ticker
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ConfigError(
        f"Plots need Sluice's `plot` extra ({error}). "
        "Install it with `pip install 'sluice-rl[plot]'`."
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
_EVALUATION: dict[str, Any] = {"ls": "--", "lw": 1, "marker": "o", "ms": 4, "mfc": "white"}
_RESUME: dict[str, Any] = {"ls": ":", "lw": 1.4}
_SMOOTH_POINTS = 50  # A longer throughput curve is also drawn as this many medians.


def render(runs: dict[str, Curves], file_format: str) -> bytes:
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(9, 5.6), layout="constrained")
        above, below = figure.subplots(2, sharex=True, height_ratios=(5, 3))
        colours: Any = _COLOURS
        if len(runs) > len(colours):
            colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(runs)))
        legend, fastest = [], 0.0
        for (name, curves), colour in zip(runs.items(), colours, strict=False):
            fastest = max(fastest, _draw(above, below, curves, colour))
            legend.append((Line2D([], [], color=colour, lw=2), name))
        if any(len(curves.evaluations) for curves in runs.values()):
            legend.append((Line2D([], [], color=_INK, **_EVALUATION), "evaluation"))
        if any(curves.resumes for curves in runs.values()):
            legend.append((Line2D([], [], color=_INK, **_RESUME), "resumed"))
        if not any(len(curves.returns) + len(curves.evaluations) for curves in runs.values()):
            above.text(0.5, 0.5, "No episode has ended", ha="center", transform=above.transAxes)
        above.set_title("Mean return")
        below.set(title="Steps per second", xlabel="environment steps")
        below.set_xlim(left=0)
        below.set_ylim(0, 1.2 * fastest or 1)
        for axis in (below.xaxis, below.yaxis):
            axis.set_major_formatter(ticker.EngFormatter(sep=""))
        longest = max(len(name) for _, name in legend)
        columns = min(max(100 // (longest + 8), 1), len(legend))
        figure.legend(*zip(*legend, strict=True), loc="outside lower center", ncols=columns)
        figure.set_figheight(5.4 + 0.22 * -(-len(legend) // columns))
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150)
    return buffer.getvalue()


def _draw(above: Any, below: Any, curves: Curves, colour: Any) -> float:
    """Returns the highest throughput, but for spikes such as a warm-up's."""
    _line(above, curves.returns, colour)
    steps, mean, deviation = curves.evaluations.T
    above.fill_between(steps, mean - deviation, mean + deviation, color=colour, alpha=0.1, lw=0)
    above.plot(steps, mean, color=colour, **_EVALUATION)
    throughput = curves.throughput
    if len(throughput) > 2 * _SMOOTH_POINTS:
        below.plot(*throughput.T, color=colour, lw=0.7, alpha=0.25)
        parts = np.array_split(throughput, _SMOOTH_POINTS)
        throughput = np.array([np.median(part, axis=0) for part in parts])
    _line(below, throughput, colour)
    for resumed_at in curves.resumes:
        for axes in (above, below):
            axes.axvline(resumed_at, color=colour, clip_on=False, **_RESUME)
    rates = throughput[:, 1] if len(throughput) else np.zeros(1)
    return rates[rates <= 4 * np.quantile(rates, 0.85, method="nearest")].max(initial=0)


def _line(axes: Any, points: np.ndarray, colour: Any) -> None:
    axes.plot(*points.T, color=colour, lw=1.7, marker="." if len(points) == 1 else None)
