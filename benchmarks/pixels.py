"""Learning from pixels: `python -m benchmarks.pixels [encoders] [learning] [memory]`."""

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from absl import app, flags

from sluice.status.reading import take_reading
from sluice_client.errors import Unavailable
from sluice_client.network.shards import Shards
from sluice_core.config import loader
from sluice_core.config.loader import Override
from sluice_core.envs.task import describe

from . import harness

_PLOT = flags.DEFINE_string("plot", None, "Where to save the learning curves.")
_SEEDS = flags.DEFINE_list("seeds", "0", "The seeds to learn with.")

_REACH = {"id": "benchmarks.tasks:Reach-v0"}
_LEARNERS = {
    "ppo": (100_000, {"rollout_steps": 1024, "batch_size": 128, "epochs": 4, "gamma": 0.9,
                      "gae_lambda": 0.8, "initial_log_std": -0.5}),
    "sac": (30_000, {"batch_size": 64, "gamma": 0.8, "steps_per_update": 4,
                     "initial_temperature": 0.05}),
}  # fmt: skip
_FRAME_BYTES, _CAPACITY, _STEPS = 144 * 108, 100_000, 130_000


def encoders() -> None:
    from learner.algorithms import registry

    cases, rng = {}, np.random.default_rng(0)
    frames = rng.integers(256, size=(2, 1, 64, 3, 108, 144), dtype=np.uint8)
    ones = np.ones((1, 64), np.float32)
    batch = {"before/0": frames[0], "after/0": frames[1], "action": ones[..., None]}
    for kind in ("simple", "nature_cnn", "resnet"):
        changes = [Override("agent.encoder", kind), Override("agent.batch_size", "64")]
        task = describe(loader.load("sac_pixels", changes))
        sac = registry.build(task)
        player = task.make_policy(sac.policy.serialize())
        size = sum(v.shape.num_elements() for k, v in sac.weights.items() if k[:7] == "encoder")
        update = functools.partial(sac.learn, batch | {"reward": ones, "discount": ones}, 1)
        cases[kind] = size, update, functools.partial(player.act, [frames[0, 0, :1]], rng)
    times = {kind: ([], []) for kind in cases}
    for _ in range(5):
        for kind, (_, *calls) in cases.items():
            for found, call in zip(times[kind], calls, strict=True):
                found.append(1000 * harness.seconds_each(call, 0.5))
    harness.print_table(
        ("encoder", "weights", "update, ms", "times `simple`", "one action, ms"),
        [
            (f"`{kind}`", f"{cases[kind][0]:,}", harness.spread(update),
             harness.spread(harness.ratios(update, times["simple"][0]), 1), harness.spread(act, 2))
            for kind, (update, act) in times.items()
        ],
    )  # fmt: skip


def learning() -> None:
    rows, folders = [["random actions", "-", "-", f"{_random_return():.1f}"]], []
    with tempfile.TemporaryDirectory() as folder:
        for agent, (steps, settings) in _LEARNERS.items():
            config = {
                "env": _REACH,
                "agent": {"type": agent, "hidden_sizes": [64], "learning_rate": 1e-3, **settings},
                "learner": {"max_steps": steps, "eval_interval": steps // 10, "eval_episodes": 50},
            }
            for seed in _SEEDS.value:
                folders.append(f"{folder}/{agent}-seed-{seed}")
                harness.train(config, folders[-1], f"--seed={seed}")
                result = harness.evaluate(folders[-1], 200)
                rows.append([agent.upper(), seed, f"{steps:,}", f"{result:.1f}"])
        if _PLOT.value:
            harness.sluice("plot", f"--run_dir={','.join(folders)}", f"--output={_PLOT.value}")
    harness.print_table(("policy", "seed", "steps", "return over 200 episodes"), rows)


def _random_return() -> float:
    env, total = gymnasium.make(_REACH["id"]), 0.0
    env.action_space.seed(0)
    for seed in range(200):
        env.reset(seed=seed)
        total += sum(env.step(env.action_space.sample())[1] for _ in range(20))
    return total / 200


def memory() -> None:
    few = ["--set=agent.steps_per_update=400", "--set=agent.updates_per_publish=2"]
    few += ["--config=sac_pixels", "--set=learner.eval_interval=0"]
    cameras = {
        "`sac_pixels`": [],
        "the same, on noise": ["--set=env={id: 'benchmarks.tasks:Noise-v0', frame_stack: 3}"],
    }
    rows = []
    for name, changes in cameras.items():
        with tempfile.TemporaryDirectory() as folder:
            first = _watch([*few, *changes, f"--run_dir={folder}", f"--max_steps={_STEPS}"])
            again = _watch([f"--run_dir={folder}", f"--max_steps={_STEPS + 2000}"])
        full = [point for point in first if point["steps"] >= _CAPACITY * 1.02]
        raw, most = _CAPACITY * _FRAME_BYTES, max(point["server"] for point in full)
        rows.append(
            [
                name,
                *(f"{point['server'] / 1e6:,.0f}" for point in (first[0], full[0], full[-1])),
                f"{most / raw:.2f}",
                f"{(most - first[0]['server']) / raw:.2f}",
                *(f"{point['others'] / 1e6:,.0f}" for point in (full[0], full[-1])),
                f"{full[-1]['held']:,}",
                f"{again[0]['held']:,}",
            ]
        )
    header = ("camera", "server MB: empty", "just full", f"at {_STEPS:,}", "peak / raw frames",
              "the same, less empty", "other roles MB: just full", f"at {_STEPS:,}", "steps held",
              "after a resume")  # fmt: skip
    harness.print_table(header, rows)


def _watch(arguments: list[str]) -> list[dict[str, int]]:
    """Runs `sluice train`, and reads its memory five times a second from when it serves."""
    points = []
    with tempfile.NamedTemporaryFile("w+") as log:
        command = [sys.executable, "-m", "sluice", "train", *arguments]
        with subprocess.Popen(command, stderr=log) as train:
            while not (found := re.search(r"address=(\S+)", Path(log.name).read_text())):
                assert train.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            with Shards([found[1]]) as shards:
                while train.poll() is None:
                    with contextlib.suppress(Unavailable, psutil.Error):
                        reading = take_reading(shards)
                        everyone = psutil.Process(train.pid).children()
                        total = sum(process.memory_info().rss for process in everyone)
                        for server in reading.servers.values():
                            if not points or reading.actors:
                                points.append(
                                    {
                                        "steps": server.total_steps,
                                        "held": server.table_steps["training_table"],
                                        "server": server.memory_bytes,
                                        "others": total - server.memory_bytes,
                                    }
                                )
                    time.sleep(0.2)
        assert train.returncode == 0, Path(log.name).read_text()
    return points[:-5]  # The roles were stopping.


def main(arguments: list[str]) -> None:
    parts = {"encoders": encoders, "learning": learning, "memory": memory}
    for name in arguments[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    app.run(main)
