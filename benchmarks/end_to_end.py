"""Whole training runs on HalfCheetah, beside Stable-Baselines3 and TF-Agents' examples.

A rate is taken between a run's first and last reports of progress after its first update. So it
holds all that recurs in a long run, and no side's start-up, which is printed on its own.
"""

import collections
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import psutil

from sluice_core.config import loader

from . import harness, peers

Lines = list[dict]

_ROLLOUT_STEPS = 2048
_WARMUP_STEPS, _SAC_REPORT_STEPS = 1000, 100
_SB3, _TF_AGENTS = "Stable-Baselines3", "TF-Agents' example"


def _sluice(preset: str, steps: int, interval: int, *flags: str) -> Lines:
    with tempfile.TemporaryDirectory() as folder:
        harness.sluice(
            "train", f"--config={preset}", f"--run_dir={folder}", f"--max_steps={steps}",
            f"--set=learner.log_interval={interval}", "--set=learner.eval_interval=0", *flags,
        )  # fmt: skip
        lines = [line for line in harness.metrics(folder) if line["updates"]]
    if preset.startswith("sac"):  # Its actors run a little ahead, so the updates are what counts.
        return [line | {"env_steps": line["updates"]} for line in lines]
    return lines


def _peer(script: str, agent: str, steps: int, *flags: str) -> Lines:
    interval, warmup = (_ROLLOUT_STEPS, 0) if agent == "ppo" else (_SAC_REPORT_STEPS, _WARMUP_STEPS)
    flags += f"--steps={warmup + steps}", f"--log_interval={interval}", f"--warmup_steps={warmup}"
    # On these networks PyTorch's PPO is faster with one thread, and its SAC with its default.
    threads = {"OMP_NUM_THREADS": "1"} if (script, agent) == ("sb3", "ppo") else {}
    lines = peers.run(script, agent, *flags, **threads)
    return [line for line in lines if line["env_steps"] > warmup]


def _rate(run: Callable[[], Lines]) -> float:
    first, *_, last = run()
    return (last["env_steps"] - first["env_steps"]) / (last["time"] - first["time"])


def _bare_update() -> float:
    command = [sys.executable, "-m", "benchmarks.bare_update", "8"]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def _in_turn(sides: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    rates = collections.defaultdict(list)
    for _ in range(rounds):
        for name, side in sides.items():
            rates[name].append(side())
            print(f"{name}: {rates[name][-1]:,.1f} a second", file=sys.stderr, flush=True)
    return rates


def compare_ppo(rounds: int, _: float) -> list[harness.Comparison]:
    ours = functools.partial(_sluice, "ppo_halfcheetah")
    alone = "--num_actors=1", "--set=actors.envs_per_actor=1"
    runs = {
        "8": lambda: ours(20 * _ROLLOUT_STEPS, _ROLLOUT_STEPS, "--set=actors.envs_per_actor=4"),
        "sb3 8": lambda: _peer("sb3", "ppo", 5 * _ROLLOUT_STEPS, "--envs=8"),
        "sb3 1": lambda: _peer("sb3", "ppo", 4 * _ROLLOUT_STEPS, "--envs=1"),
        "1": lambda: ours(12 * _ROLLOUT_STEPS, _ROLLOUT_STEPS, *alone),
        "example": lambda: _peer("tf_agents_example", "ppo", 4 * _ROLLOUT_STEPS),
    }
    rates = _in_turn({name: functools.partial(_rate, run) for name, run in runs.items()}, rounds)
    eight, one = "PPO with 8 environments, steps/s", "PPO with 1 environment, steps/s"
    return [
        harness.Comparison(eight, _SB3, rates["8"], rates["sb3 8"], 4),
        harness.Comparison(one, _SB3, rates["1"], rates["sb3 1"], 4),
        harness.Comparison(one, _TF_AGENTS, rates["1"], rates["example"], 4),
    ]


def compare_sac(rounds: int, _: float) -> list[harness.Comparison]:
    steps = loader.load("sac_halfcheetah").replay.warmup_steps + 1600
    ours = functools.partial(_sluice, "sac_halfcheetah", steps, _SAC_REPORT_STEPS, "--num_actors=1")
    sides = {
        _SB3: lambda: _rate(lambda: _peer("sb3", "sac", 700, "--envs=1")),
        "its bare update": _bare_update,
        "Sluice": lambda: _rate(ours),
        _TF_AGENTS: lambda: _rate(lambda: _peer("tf_agents_example", "sac", 500)),
    }
    rates, work = _in_turn(sides, rounds), "SAC with 1 environment, steps/s"
    goals = {_SB3: 1.4, _TF_AGENTS: 1.4, "its bare update": 0.9}
    return [harness.Comparison(work, p, rates["Sluice"], rates[p], to) for p, to in goals.items()]


def _start() -> dict[str, float]:
    """The seconds until the first rollout has been trained on, and then each role's megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        began, flags = time.time(), ("--config=ppo_halfcheetah", f"--run_dir={folder}")
        with harness.process("-m", "sluice", "train", *flags) as run:
            harness.await_steps(run, folder, _ROLLOUT_STEPS)
            seconds = harness.metrics(folder)[0]["time"] - began
            found = {"until the first rollout is trained on, s": seconds}
            harness.await_steps(run, folder, 5 * _ROLLOUT_STEPS)
            for child in psutil.Process(run.pid).children():
                role = child.cmdline()[child.cmdline().index("-m") + 1]
                found[f"`{role}`, MB"] = child.memory_info().rss / 1e6
            return found


def compare_start(rounds: int, _: float) -> list[harness.Comparison]:
    """Prints a table of its own, and adds no row to the speed table."""
    starts = [_start() for _ in range(rounds)]
    cells = [harness.spread([start[key] for start in starts], 1) for key in starts[0]]
    harness.print_table(list(starts[0]), [cells])
    return []
