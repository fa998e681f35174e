"""The presets, trained and evaluated as a user would: `python -m benchmarks.learning`."""

import tempfile
import time

from absl import app, flags

from . import harness

_PRESETS = flags.DEFINE_list(
    "presets", "ppo_cartpole,sac_pendulum,dqn_cartpole", "The presets to train."
)
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds to train each with.")


def train(preset: str, seed: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        harness.sluice("train", f"--config={preset}", f"--run_dir={folder}", f"--seed={seed}")
        seconds = time.perf_counter() - began
        result, lines = harness.evaluate(folder, 20), harness.metrics(folder)
    curve = [lines[len(lines) * tenths // 10 - 1]["mean_return"] for tenths in (1, 5, 10)]
    return [
        preset,
        seed,
        f"{lines[-1]['env_steps']:,}",
        f"{seconds:.0f}",
        " / ".join(f"{point:,.0f}" for point in curve),
        f"{result:,.0f}",
    ]


def main(_: list[str]) -> None:
    header = (
        "preset",
        "seed",
        "steps",
        "seconds",
        "training return at 10 / 50 / 100%",
        "evaluated",
    )
    rows = [train(preset, seed) for preset in _PRESETS.value for seed in _SEEDS.value]
    harness.print_table(header, rows)


if __name__ == "__main__":
    app.run(main)
