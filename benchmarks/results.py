"""Prints, saves and plots what a benchmark has measured.

A benchmark leaves NAME.json and NAME.png in `runs/performance`. To print saved results again, and
redraw the plot beside each, run `python -m benchmarks.results FILE.json ...`.
"""

import argparse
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
    """Reads the results that `report` has saved. Raises `ValueError` for any other content."""
    results = msgspec.json.decode(path.read_bytes(), type=Results)
    if not (results.comparisons or results.tables):
        raise ValueError("It has no comparisons and no tables")
    return results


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


def main() -> None:
    """Shows each file that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for path in parser.parse_args().files:
        try:
            show(path)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            sys.exit(f"{path} cannot be shown: {error}. Name a JSON file that a benchmark saved.")


if __name__ == "__main__":
    main()
