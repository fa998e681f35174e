"""Prints, saves and plots what a benchmark has measured.

A benchmark leaves NAME.json and NAME.png in `runs/performance`. To print saved results again, and
redraw the plot beside each, run `python -m benchmarks.results FILE.json ...`.
"""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from . import bar_plots
from .tables import Comparison, Table, print_table

_FOLDER = Path("runs/performance")


@dataclasses.dataclass(frozen=True)
class Results:
    """All that one benchmark has measured. The field names are the keys of its JSON file.

    Attributes:
        comparisons: Sluice's rates beside those of peers.
        tables: Any other measurements.
    """

    comparisons: Sequence[Comparison] = ()
    tables: Sequence[Table] = ()


def report(name: str, results: Results) -> None:
    """Saves the results under that name, prints their tables, and saves their plot."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    path = _FOLDER / f"{name}.json"
    path.write_bytes(msgspec.json.encode(results, enc_hook=float))  # For NumPy's numbers.
    show(path)


def load(path: Path) -> Results:
    """Reads the results that `report` has saved."""
    return msgspec.json.decode(path.read_bytes(), type=Results)


def show(path: Path) -> None:
    """Prints the tables of the results in a file, and saves their plot beside it."""
    results = load(path)
    if results.comparisons:
        print_table(Comparison.HEADER, [row.cells() for row in results.comparisons])
    for table in results.tables:
        print_table(table.header(), table.cells())
    plot_path = path.with_suffix(".png")
    bar_plots.save(results.comparisons, results.tables, plot_path)
    print(f"The plot is {plot_path}.", file=sys.stderr)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        show(Path(argument))
