"""Summarizes measurements that were made in several rounds, and prints them as Markdown tables."""

import dataclasses
import statistics
from collections.abc import Sequence


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, with the least and the greatest, as in "12 (10 to 15)", or a lone value."""
    median = statistics.median(values)
    if len(values) == 1:
        return f"{median:,.{digits}f}"
    return f"{median:,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Divides round by round, so that a machine whose speed drifts affects both sides alike."""
    return [our / their for our, their in zip(ours, theirs, strict=True)]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A row of the speed table, which sets Sluice against a peer.

    Attributes:
        work: What was measured, with its unit.
        peer: What Sluice is set against.
        ours: Sluice's rate in each round.
        theirs: The peer's rate in each round.
        is_against_itself: Whether the other side is a part or a variant of Sluice, not a peer.
    """

    work: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]
    is_against_itself: bool = False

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


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table, and an empty line after it."""
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)
