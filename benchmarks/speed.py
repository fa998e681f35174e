"""Prints the speed table: `python -m benchmarks.speed [PART ...]`. Run nothing else meanwhile."""

from absl import app, flags

from . import client, end_to_end, frames, growth, reading, sampling, writing
from .tables import Comparison, print_table

# Each part is given --rounds and --seconds, and returns its rows of the table.
_PARTS = {
    "writing": writing.compare,
    "reading": reading.compare,
    "client": client.compare,
    "sampling": sampling.compare,
    "frames": frames.compare,
    "growth": growth.compare,
    "ppo": end_to_end.compare_ppo,
    "sac": end_to_end.compare_sac,
    "start": end_to_end.compare_start,
}

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each side is measured.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 1.5, "The least time for each measurement of replay.")


def main(arguments: list[str]) -> None:
    """Measures the parts that the arguments name, or all of them."""
    names = arguments[1:] or list(_PARTS)
    unknown = set(names) - set(_PARTS)
    if unknown:
        raise app.UsageError(
            f"There is no part {unknown.pop()!r}. Choose from {', '.join(_PARTS)}."
        )
    rows = []
    for name in names:
        rows += _PARTS[name](_ROUNDS.value, _SECONDS.value)
    if rows:
        print_table(Comparison.HEADER, [row.cells() for row in rows])


if __name__ == "__main__":
    app.run(main)
