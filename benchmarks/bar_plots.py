"""Draws measurements as bars to their medians, with lines from the least round to the greatest."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from .tables import Comparison, Table, ratios

_FASTER_COLOUR = "#0072b2"
_SLOWER_COLOUR = "#d55e00"
_COLUMN_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
_WIDTH_INCHES = 9
_INCHES_PER_BAR = 0.25
_AXIS_INCHES = 0.75  # For the ticks and the label under a panel.
_LEGEND_INCHES = 0.3
_LEGEND_STYLE: dict[str, Any] = {
    "loc": "outside upper center",
    "frameon": False,
    "fontsize": 9,
    "columnspacing": 1,
}
_ROW_FILL = 0.7  # The share of a row's height that its bars take.


def save(comparisons: Sequence[Comparison], tables: Sequence[Table], path: Path) -> None:
    """Saves a picture with the ratios of the comparisons, and below them each table's panels."""
    plotted = [table for table in tables if _columns_by_axis(table)]
    heights = [_height_inches(table) for table in plotted]
    if comparisons:
        heights.insert(0, _AXIS_INCHES + _INCHES_PER_BAR * len(comparisons))
    figure = plt.figure(figsize=(_WIDTH_INCHES, sum(heights)), layout="constrained")
    strips = list(figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat)
    if comparisons:
        _draw_ratios(strips.pop(0).subplots(), comparisons)
    for strip, table in zip(strips, plotted, strict=True):
        _draw_table(strip, table)
    figure.savefig(path, dpi=100)
    plt.close(figure)


def _draw_ratios(axes: Axes, rows: Sequence[Comparison]) -> None:
    """Each bar starts at a ratio of 1, and so points left if Sluice is the slower side."""
    for position, row in enumerate(rows):
        round_ratios = ratios(row.ours, row.theirs)
        median = statistics.median(round_ratios)
        colour = _FASTER_COLOUR if median >= 1 else _SLOWER_COLOUR
        axes.barh(position, median - 1, left=1, height=_ROW_FILL, color=colour)
        axes.hlines(position, min(round_ratios), max(round_ratios), color="black", linewidth=1)
        if position and row.work != rows[position - 1].work:
            axes.axhline(position - 0.5, color="0.85", linewidth=0.8)
    axes.set_xscale("log")
    least, greatest = axes.get_xlim()
    axes.set_xlim(min(least, 0.5), max(greatest, 2))  # So that ratios near 1 have ticks too.
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.axvline(1, color="0.3", linewidth=1)
    _name_rows(axes, [f"{row.work}: {row.peer}" for row in rows])
    _label_values(axes, "Sluice's rate, divided by the other's")


def _draw_table(strip: SubFigure, table: Table) -> None:
    """Draws a panel for each axis that the table's columns name, side by side."""
    columns_by_axis = _columns_by_axis(table)
    panels = strip.subplots(1, len(columns_by_axis), sharey=True, squeeze=False)[0]
    for axes, (label, indices) in zip(panels, columns_by_axis.items(), strict=True):
        _draw_columns(axes, table, indices)
        _label_values(axes, label)
        if len(indices) > 1:
            strip.legend(handles=axes.containers, ncols=len(indices), **_LEGEND_STYLE)
    _name_rows(panels[0], list(table.rows))
    panels[0].set_ylabel(table.row_heading, fontsize=9)


def _draw_columns(axes: Axes, table: Table, indices: Sequence[int]) -> None:
    """Draws a group of bars for each row, with one bar for each of these columns."""
    bar_height = _ROW_FILL / len(indices)
    for place, index in enumerate(indices):
        offset = (place + 0.5) * bar_height - _ROW_FILL / 2
        positions = np.arange(len(table.rows)) + offset
        cells = [row[index] for row in table.rows.values()]
        medians = [statistics.median(cell) for cell in cells]
        heading = _plain(table.columns[index].heading)
        axes.barh(positions, medians, bar_height, color=_COLUMN_COLOURS[place], label=heading)
        least = [min(cell) for cell in cells]
        greatest = [max(cell) for cell in cells]
        axes.hlines(positions, least, greatest, color="black", linewidth=1)
    axes.xaxis.set_major_formatter("{x:,.10g}")


def _columns_by_axis(table: Table) -> dict[str, list[int]]:
    """For the label of each axis, the indices of the columns that are plotted against it."""
    indices: dict[str, list[int]] = {}
    for index, column in enumerate(table.columns):
        if column.axis is not None:
            indices.setdefault(column.axis, []).append(index)
    return indices


def _height_inches(table: Table) -> float:
    bars_per_row = max(map(len, _columns_by_axis(table).values()))
    legend = _LEGEND_INCHES if bars_per_row > 1 else 0
    row_inches = _INCHES_PER_BAR * math.sqrt(bars_per_row)  # Bars in a group are thinner.
    return _AXIS_INCHES + legend + row_inches * len(table.rows)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [_plain(name) for name in names], fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _label_values(axes: Axes, label: str) -> None:
    axes.set_xlabel(label, fontsize=9)
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)


def _plain(markdown: str) -> str:
    return markdown.replace("`", "")
