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
    for name in names:
        report(name, _PARTS[name](_ROUNDS.value, _SECONDS.value))


if __name__ == "__main__":
    app.run(main)
