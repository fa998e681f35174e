"""The presets, trained and evaluated as a user would: `python -m benchmarks.learning`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

from . import harness

_PRESETS = flags.DEFINE_list("presets", "ppo_cartpole,sac_pendulum", "The presets to train.")
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds to train each with.")


def sluice(*arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "sluice", *arguments], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def train(preset: str, seed: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        sluice("train", f"--config={preset}", f"--run_dir={folder}", f"--seed={seed}")
        seconds = time.perf_counter() - began
        result = json.loads(sluice("eval", f"--run_dir={folder}", "--episodes=20", "--json"))
        lines = list(map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines()))
    curve = [lines[len(lines) * tenths // 10 - 1]["mean_return"] for tenths in (1, 5, 10)]
    return [
        preset,
        seed,
        f"{result['env_steps']:,}",
        f"{seconds:.0f}",
        " / ".join(f"{point:,.0f}" for point in curve),
        f"{result['mean_return']:,.0f}",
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
