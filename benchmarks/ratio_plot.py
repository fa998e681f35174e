"""Draws how many times as fast Sluice is as each peer, with the range of the rounds."""

import statistics
from collections.abc import Sequence

import matplotlib.pyplot as plt
from matplotlib import ticker

from .tables import Comparison, ratios

_FASTER_COLOUR = "#0072b2"
_SLOWER_COLOUR = "#d55e00"
_INCHES_PER_ROW = 0.25


def save(rows: Sequence[Comparison], path: str) -> None:
    """Saves a plot with a bar for each row, from a ratio of 1 to its median."""
    size = (10, 1 + _INCHES_PER_ROW * len(rows))
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    for position, row in enumerate(rows):
        round_ratios = ratios(row.ours, row.theirs)
        median = statistics.median(round_ratios)
        colour = _FASTER_COLOUR if median >= 1 else _SLOWER_COLOUR
        axes.barh(position, median - 1, left=1, height=0.7, color=colour)
        axes.hlines(position, min(round_ratios), max(round_ratios), color="black", linewidth=1)
        if position and row.work != rows[position - 1].work:
            axes.axhline(position - 0.5, color="0.85", linewidth=0.8)
    labels = [f"{row.work}: {row.peer}".replace("`", "") for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.set_xlabel("Sluice's rate, divided by the peer's")
    axes.axvline(1, color="0.3", linewidth=1)
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)
    figure.savefig(path, dpi=100)
