"""Summarizes measurements that were made in several rounds, and prints them as Markdown tables."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median with the least and the greatest, as in "12 (10 to 15)", or "12" if all are so."""
    median = f"{statistics.median(values):,.{digits}f}"
    least = f"{min(values):,.{digits}f}"
    greatest = f"{max(values):,.{digits}f}"
    return median if least == greatest else f"{median} ({least} to {greatest})"


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Divides round by round, so that a machine whose speed drifts affects both sides alike."""
    return [our / their for our, their in zip(ours, theirs, strict=True)]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A row of a table that sets Sluice's rate against that of a peer, or of a variant of itself.

    Attributes:
        work: What was measured, with its unit.
        peer: What Sluice is set against.
        ours: Sluice's rate in each round.
        theirs: The peer's rate in each round.
    """

    work: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]

    HEADER = ("work", "against", "Sluice", "the peer", "ratio")

    def cells(self) -> list[str]:
        """The row's text under each heading of `HEADER`."""
        round_ratios = ratios(self.ours, self.theirs)
        median = statistics.median(round_ratios)
        ratio = spread(round_ratios, _digits_for(median))
        return [self.work, self.peer, spread(self.ours), spread(self.theirs), ratio]


def _digits_for(ratio: float) -> int:
    """The decimal places that show about three significant digits."""
    if ratio < 10:
        return 2
    return 1 if ratio < 100 else 0


@dataclasses.dataclass(frozen=True)
class Column:
    """A quantity that is measured for each row of a `Table`.

    Attributes:
        heading: Its name, with its unit.
        digits: How many decimal places are printed.
        axis: The label of the axis against which it is plotted, or None to leave it out of the
            plot. Columns with the same label share a panel.
    """

    heading: str
    digits: int = 0
    axis: str | None = None


@dataclasses.dataclass(frozen=True)
class Table:
    """Measurements of several quantities in several cases.

    Attributes:
        row_heading: What tells the cases apart.
        columns: The quantities.
        rows: For each case's name, and then for each column, the value in each round.
    """

    row_heading: str
    columns: Sequence[Column]
    rows: Mapping[str, Sequence[Sequence[float]]]

    def header(self) -> list[str]:
        """The heading of the cases' names, and then that of each column."""
        return [self.row_heading, *(column.heading for column in self.columns)]

    def cells(self) -> list[list[str]]:
        """For each row, its text under each heading."""
        digits = [column.digits for column in self.columns]
        return [[name, *map(spread, row, digits)] for name, row in self.rows.items()]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table, and an empty line after it."""
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)
