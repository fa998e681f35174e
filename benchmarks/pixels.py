"""Measures training from images: the encoders' speed, what agents learn, and the server's memory.

python -m benchmarks.pixels [encoders] [learning] [memory]
"""

import collections
import contextlib
import functools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil
from absl import app, flags

from sluice.status.reading import take_reading
from sluice_client.errors import Unavailable
from sluice_client.network.shards import Shards
from sluice_core.config import loader
from sluice_core.config.loader import Override
from sluice_core.envs.task import make_task

from . import harness
from .tables import print_table, ratios, spread
from .timing import seconds_per_call

_PLOT = flags.DEFINE_string("plot", None, "Where to save the learning curves.")
_SEEDS = flags.DEFINE_list("seeds", "0", "The seeds to learn with.")

_ENCODER_BATCH_SIZE = 64
_ENCODER_ROUNDS = 5
_ENCODER_SECONDS = 0.5

_REACH = "benchmarks.tasks:Reach-v0"
_REACH_EPISODE_STEPS = 20
_EVALUATION_EPISODES = 200
_LEARNING_STEPS = {"ppo": 100_000, "sac": 30_000}
_AGENT_SETTINGS: dict[str, dict[str, Any]] = {
    "ppo": {
        "rollout_steps": 1024,
        "batch_size": 128,
        "epochs": 4,
        "gamma": 0.9,
        "gae_lambda": 0.8,
        "initial_log_std": -0.5,
    },
    "sac": {"batch_size": 64, "gamma": 0.8, "steps_per_update": 4, "initial_temperature": 0.05},
}

_FRAME_BYTES = 144 * 108
_CAPACITY_STEPS = 100_000  # That of `sac_pixels`.
_FULL_STEPS = _CAPACITY_STEPS * 1.02
_MEMORY_RUN_STEPS = 130_000
_SAMPLE_SECONDS = 0.2
_SAMPLES_WHILE_STOPPING = 5


class _Encoder(NamedTuple):
    """SAC with one kind of encoder, ready to be timed."""

    weights: int  # How many the encoder has.
    update: Callable[[], object]
    act: Callable[[], object]


class _MemorySample(NamedTuple):
    """A run's memory at one moment."""

    total_steps: int
    held_steps: int
    server_bytes: int
    other_roles_bytes: int


def encoders() -> None:
    """Prints the time that SAC takes with each encoder, for an update and for an action."""
    rng = np.random.default_rng(0)
    # Each is one batch of stacks of three frames.
    before, after = rng.integers(256, size=(2, 1, _ENCODER_BATCH_SIZE, 3, 108, 144), dtype=np.uint8)
    ones = np.ones((1, _ENCODER_BATCH_SIZE), np.float32)
    batch = {
        "before/0": before,
        "after/0": after,
        "action": ones[..., None],
        "reward": ones,
        "discount": ones,
    }
    built = {kind: _build_encoder(kind, batch, rng) for kind in ("simple", "nature_cnn", "resnet")}
    update_ms = collections.defaultdict(list)
    act_ms = collections.defaultdict(list)
    for _ in range(_ENCODER_ROUNDS):
        for kind, encoder in built.items():
            update_ms[kind].append(1000 * seconds_per_call(encoder.update, _ENCODER_SECONDS))
            act_ms[kind].append(1000 * seconds_per_call(encoder.act, _ENCODER_SECONDS))
    rows = [
        (
            f"`{kind}`",
            f"{encoder.weights:,}",
            spread(update_ms[kind]),
            spread(ratios(update_ms[kind], update_ms["simple"]), 1),
            spread(act_ms[kind], 2),
        )
        for kind, encoder in built.items()
    ]
    print_table(("encoder", "weights", "update, ms", "times `simple`", "one action, ms"), rows)


def _build_encoder(kind: str, batch: dict[str, np.ndarray], rng: np.random.Generator) -> _Encoder:
    from learner.algorithms import registry  # The other parts need no TensorFlow in this process.

    overrides = [
        Override("agent.encoder", kind),
        Override("agent.batch_size", str(_ENCODER_BATCH_SIZE)),
    ]
    task = make_task(loader.load("sac_pixels", overrides))
    sac = registry.build(task)
    policy = task.make_policy(sac.policy.serialize())
    variables = [variable for name, variable in sac.weights.items() if name.startswith("encoder")]
    one_observation = batch["before/0"][0, :1]
    return _Encoder(
        weights=sum(variable.shape.num_elements() for variable in variables),
        update=functools.partial(sac.learn, batch, 1),
        act=functools.partial(policy.act, [one_observation], rng),
    )


def learning() -> None:
    """Prints the returns that PPO and SAC reach from pictures alone, beside random actions'."""
    rows = [["random actions", "-", "-", f"{_random_return():.1f}"]]
    run_dirs = []
    with tempfile.TemporaryDirectory() as folder:
        for agent, steps in _LEARNING_STEPS.items():
            settings = _AGENT_SETTINGS[agent]
            config = {
                "env": {"id": _REACH},
                "agent": {"type": agent, "hidden_sizes": [64], "learning_rate": 1e-3, **settings},
                "learner": {"max_steps": steps, "eval_interval": steps // 10, "eval_episodes": 50},
            }
            for seed in _SEEDS.value:
                run_dir = f"{folder}/{agent}-seed-{seed}"
                run_dirs.append(run_dir)
                harness.train(config, run_dir, f"--seed={seed}")
                mean_return = harness.evaluate(run_dir, _EVALUATION_EPISODES)
                rows.append([agent.upper(), seed, f"{steps:,}", f"{mean_return:.1f}"])
        if _PLOT.value:
            harness.sluice("plot", f"--run_dir={','.join(run_dirs)}", f"--output={_PLOT.value}")
    print_table(("policy", "seed", "steps", f"return over {_EVALUATION_EPISODES} episodes"), rows)


def _random_return() -> float:
    env = gymnasium.make(_REACH)
    env.action_space.seed(0)
    total = 0.0
    for seed in range(_EVALUATION_EPISODES):
        env.reset(seed=seed)
        for _ in range(_REACH_EPISODE_STEPS):
            _observation, reward, *_rest = env.step(env.action_space.sample())
            total += float(reward)
    return total / _EVALUATION_EPISODES


def memory() -> None:
    """Prints the roles' memory as replay fills with frames, and the steps that a resume has."""
    # With so few updates, the learner does not hold up the filling.
    shared_flags = [
        "--set=agent.steps_per_update=400",
        "--set=agent.updates_per_publish=2",
        "--config=sac_pixels",
        "--set=learner.eval_interval=0",
    ]
    cameras = {
        "`sac_pixels`": [],
        "the same, on noise": ["--set=env={id: 'benchmarks.tasks:Noise-v0', frame_stack: 3}"],
    }
    rows = []
    for name, camera_flags in cameras.items():
        with tempfile.TemporaryDirectory() as folder:
            run_dir = f"--run_dir={folder}"
            max_steps = f"--max_steps={_MEMORY_RUN_STEPS}"
            samples = _sample_memory([*shared_flags, *camera_flags, run_dir, max_steps])
            resumed = _sample_memory([run_dir, f"--max_steps={_MEMORY_RUN_STEPS + 2000}"])
        rows.append([name, *_memory_cells(samples), f"{resumed[0].held_steps:,}"])
    header = (
        "camera",
        "server MB: empty",
        "just full",
        f"at {_MEMORY_RUN_STEPS:,}",
        "peak / raw frames",
        "the same, less empty",
        "other roles MB: just full",
        f"at {_MEMORY_RUN_STEPS:,}",
        "steps held",
        "after a resume",
    )
    print_table(header, rows)


def _memory_cells(samples: list[_MemorySample]) -> list[str]:
    empty = samples[0]
    full = [sample for sample in samples if sample.total_steps >= _FULL_STEPS]
    just_full = full[0]
    last = full[-1]
    raw_bytes = _CAPACITY_STEPS * _FRAME_BYTES
    peak_bytes = max(sample.server_bytes for sample in full)
    return [
        *(f"{sample.server_bytes / 1e6:,.0f}" for sample in (empty, just_full, last)),
        f"{peak_bytes / raw_bytes:.2f}",
        f"{(peak_bytes - empty.server_bytes) / raw_bytes:.2f}",
        *(f"{sample.other_roles_bytes / 1e6:,.0f}" for sample in (just_full, last)),
        f"{last.held_steps:,}",
    ]


def _sample_memory(train_flags: list[str]) -> list[_MemorySample]:
    """Runs `sluice train`, and samples its memory once it serves and while it has actors."""
    samples: list[_MemorySample] = []
    with tempfile.NamedTemporaryFile("w+") as log:
        command = [sys.executable, "-m", "sluice", "train", *train_flags]
        with subprocess.Popen(command, stderr=log) as train:
            while not (address := re.search(r"address=(\S+)", Path(log.name).read_text())):
                assert train.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            with Shards([address[1]]) as shards:
                while train.poll() is None:
                    with contextlib.suppress(Unavailable, psutil.Error):
                        samples += _take_sample(shards, train.pid, is_first=not samples)
                    time.sleep(_SAMPLE_SECONDS)
        assert train.returncode == 0, Path(log.name).read_text()
    return samples[:-_SAMPLES_WHILE_STOPPING]


def _take_sample(shards: Shards, train_pid: int, *, is_first: bool) -> list[_MemorySample]:
    """A list of one sample, or of none if the server is restoring or there is no actor."""
    reading = take_reading(shards)
    roles = psutil.Process(train_pid).children()
    total_bytes = sum(role.memory_info().rss for role in roles)
    if not is_first and not reading.actors:
        return []
    return [
        _MemorySample(
            total_steps=server.total_steps,
            held_steps=server.table_steps["training_table"],
            server_bytes=server.memory_bytes,
            other_roles_bytes=total_bytes - server.memory_bytes,
        )
        for server in reading.servers.values()
    ]


def main(arguments: list[str]) -> None:
    """Runs the parts that the arguments name, or all of them."""
    parts = {"encoders": encoders, "learning": learning, "memory": memory}
    for name in arguments[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    app.run(main)
