"""The speed table: `python -m benchmarks.speed [PART ...]`. Run nothing beside it."""

from absl import app, flags

from . import end_to_end, frames, growth, harness, reading, writing

_PARTS = {
    "writing": writing.compare,
    "reading": reading.compare,
    "frames": frames.compare,
    "growth": growth.compare,
    "ppo": end_to_end.compare_ppo,
    "sac": end_to_end.compare_sac,
    "start": end_to_end.compare_start,
}

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each side is measured.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 1.5, "The least time for each measurement of replay.")


def main(arguments: list[str]) -> None:
    names = arguments[1:] or list(_PARTS)
    if unknown := set(names) - set(_PARTS):
        raise app.UsageError(
            f"There is no part {unknown.pop()!r}. Choose from {', '.join(_PARTS)}."
        )
    rows = [row for name in names for row in _PARTS[name](_ROUNDS.value, _SECONDS.value)]
    if rows:
        harness.print_table(harness.Comparison.HEADER, [row.cells() for row in rows])


if __name__ == "__main__":
    app.run(main)
