"""Prints the speed table: `python -m benchmarks.speed [PART ...]`. Run nothing else meanwhile.

Each part's rates are saved, so that the table and its plot can be made from several runs.
"""

import sys
from pathlib import Path

import msgspec
from absl import app, flags

from . import end_to_end, frames, growth, network, ratio_plot, reading, sampling
from .tables import Comparison, print_table

# Each part is given --rounds and --seconds, and returns its rows of the table.
_PARTS = {
    "sampling": sampling.compare,
    "network": network.compare,
    "ppo": end_to_end.compare_ppo,
    "sac": end_to_end.compare_sac,
    "reading": reading.compare,
    "frames": frames.compare,
    "growth": growth.compare,
    "start": end_to_end.compare_start,
}
_PARTS_WITHOUT_RATES = ("start",)

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each side is measured.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 1.5, "The least time for each measurement of replay.")
_FOLDER = flags.DEFINE_string("folder", "runs/speed", "Where each part's rates are saved.")
_MEASURE = flags.DEFINE_boolean("measure", True, "With --nomeasure, only saved rates are shown.")
_PLOT = flags.DEFINE_string("plot", None, "Where to save a plot of the ratios.")


def _saved_rows(folder: Path, names: list[str]) -> list[Comparison]:
    rows = []
    for name in names:
        path = folder / f"{name}.json"
        if path.exists():
            rows += msgspec.json.decode(path.read_bytes(), type=list[Comparison])
        elif name not in _PARTS_WITHOUT_RATES:
            print(f"{folder} has no rates of the part {name}.", file=sys.stderr)
    return rows


def main(arguments: list[str]) -> None:
    """Measures the parts that the arguments name, or all of them."""
    names = arguments[1:] or list(_PARTS)
    unknown = set(names) - set(_PARTS)
    if unknown:
        raise app.UsageError(
            f"There is no part {unknown.pop()!r}. Choose from {', '.join(_PARTS)}."
        )
    folder = Path(_FOLDER.value)
    folder.mkdir(parents=True, exist_ok=True)
    if _MEASURE.value:
        for name in names:
            rows = _PARTS[name](_ROUNDS.value, _SECONDS.value)
            if rows:
                (folder / f"{name}.json").write_bytes(msgspec.json.encode(rows))
    rows = _saved_rows(folder, names)
    if rows:
        print_table(Comparison.HEADER, [row.cells() for row in rows])
    if _PLOT.value:
        ratio_plot.save([row for row in rows if not row.is_against_itself], _PLOT.value)


if __name__ == "__main__":
    app.run(main)
