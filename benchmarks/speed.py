"""Sets Sluice's speed beside its peers': `python -m benchmarks.speed [PART ...]`.

Run nothing else meanwhile.
"""

from absl import app, flags

from . import frames, growth, network, reading, sampling, starting, training, whole_runs
from .results import report

# Each part is given --rounds and --seconds, and returns its results.
_PARTS = {
    "sampling": sampling.compare,
    "network": network.compare,
    "whole": whole_runs.compare_short,
    "million": whole_runs.compare_full,
    "ppo": training.compare_ppo,
    "sac": training.compare_sac,
    "reading": reading.compare,
    "frames": frames.compare,
    "growth": growth.compare,
    "start": starting.measure,
}
_ONLY_IF_NAMED = ("million",)  # Five rounds of it take hours.

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each side is measured.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 1.5, "The least time for each measurement of replay.")


def main(arguments: list[str]) -> None:
    """Measures the parts that the arguments name, or else all but the longest."""
    names = arguments[1:] or [name for name in _PARTS if name not in _ONLY_IF_NAMED]
    unknown = set(names) - set(_PARTS)
    if unknown:
        raise app.UsageError(
            f"There is no part {unknown.pop()!r}. Choose from {', '.join(_PARTS)}."
        )
    for name in names:
        report(name, _PARTS[name](_ROUNDS.value, _SECONDS.value))


if __name__ == "__main__":
    app.run(main)
