"""Prints the tables on storage: `python -m benchmarks.storage PART`. Run nothing else meanwhile."""

from absl import app, flags

from ..results import report
from . import compression, large, preset

_GIGABYTES = flags.DEFINE_float("gigabytes", 20, "The size of the buffer of `large`.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often `large` measures each side.", lower_bound=1)
_STEPS = flags.DEFINE_integer("steps", 100_000, "How long `preset` trains.", lower_bound=1)


def main(arguments: list[str]) -> None:
    """Measures the part that the argument names."""
    match arguments[1:]:
        case ["compression"]:
            report("compression", compression.measure())
        case ["large"]:
            report("large", large.measure(_GIGABYTES.value * 1e9, _ROUNDS.value))
        case ["preset"]:
            report("preset", preset.measure(_STEPS.value))
        case _:
            raise app.UsageError("Name one part: compression, large or preset.")


if __name__ == "__main__":
    app.run(main)
