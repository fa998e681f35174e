"""Times training on HalfCheetah, beside SBX, Stable-Baselines3 and TF-Agents.

A rate is taken between a run's first and last reports of progress after its first update. So it
includes all that recurs in a long run, and no side's start-up. Sluice's is printed on its own.
"""

import collections
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil

from sluice_core.algorithms.sac import SacConfig
from sluice_core.config import loader

from . import harness, peers
from .tables import Comparison, print_table, spread

_ROLLOUT_STEPS = 2048
_PEER_WARMUP_STEPS = 1024
_SAC_REPORT_STEPS = 128  # A multiple of the updates that SBX makes in one call.
_SAC_TIMED_STEPS = 1600
_BARE_SECONDS = 8

_SBX = "SBX"
_SB3 = "Stable-Baselines3"
_TF_AGENTS = "TF-Agents' example"
_BARE_UPDATE = "Sluice's bare update"
_BARE_WORK = "Sluice's bare work"


def compare_ppo(rounds: int, _seconds: float) -> list[Comparison]:
    """PPO's steps a second with eight environments and with one. Runs have fixed lengths."""

    def ours(rollouts: int, *flags: str) -> float:
        return _sluice_rate("ppo_halfcheetah", rollouts * _ROLLOUT_STEPS, _ROLLOUT_STEPS, *flags)

    sides = {
        "bare 8": lambda: _bare_rate("bare_ppo", 2, 4),
        "8": lambda: ours(20, "--set=actors.envs_per_actor=4"),
        "sbx 8": lambda: _peer_rate("sb3", "ppo", 8 * _ROLLOUT_STEPS, "--envs=8", "--library=sbx"),
        "sb3 8": lambda: _peer_rate("sb3", "ppo", 5 * _ROLLOUT_STEPS, "--envs=8"),
        "sb3 1": lambda: _peer_rate("sb3", "ppo", 4 * _ROLLOUT_STEPS, "--envs=1"),
        "bare 1": lambda: _bare_rate("bare_ppo", 1, 1),
        "1": lambda: ours(12, "--num_actors=1", "--set=actors.envs_per_actor=1"),
        "sbx 1": lambda: _peer_rate("sb3", "ppo", 5 * _ROLLOUT_STEPS, "--envs=1", "--library=sbx"),
        "example": lambda: _peer_rate("tf_agents_example", "ppo", 4 * _ROLLOUT_STEPS),
    }
    rates = _measure_in_turn(sides, rounds)
    eight = "PPO with 8 environments, steps/s"
    one = "PPO with 1 environment, steps/s"
    return [
        Comparison(eight, _SBX, rates["8"], rates["sbx 8"]),
        Comparison(eight, _SB3, rates["8"], rates["sb3 8"]),
        Comparison(eight, _BARE_WORK, rates["8"], rates["bare 8"], is_against_itself=True),
        Comparison(one, _SBX, rates["1"], rates["sbx 1"]),
        Comparison(one, _SB3, rates["1"], rates["sb3 1"]),
        Comparison(one, _TF_AGENTS, rates["1"], rates["example"]),
        Comparison(one, _BARE_WORK, rates["1"], rates["bare 1"], is_against_itself=True),
    ]


def compare_sac(rounds: int, _seconds: float) -> list[Comparison]:
    """SAC's steps a second with one environment, and one update a step. Runs have fixed lengths."""
    preset = "sac_halfcheetah"
    config = loader.load(preset)
    assert isinstance(config.agent, SacConfig)
    steps = config.replay.warmup_steps + _SAC_TIMED_STEPS
    # SBX is fastest with many updates in one call, so it makes as many as Sluice does.
    sbx_flags = ("--library=sbx", f"--updates_per_call={config.agent.updates_per_publish}")
    sides = {
        _SB3: lambda: _peer_rate("sb3", "sac", 640, "--envs=1"),
        _BARE_UPDATE: lambda: _bare_rate("bare_sac"),
        "Sluice": lambda: _sluice_rate(preset, steps, _SAC_REPORT_STEPS, "--num_actors=1"),
        _SBX: lambda: _peer_rate("sb3", "sac", 1536, "--envs=1", *sbx_flags),
        _TF_AGENTS: lambda: _peer_rate("tf_agents_example", "sac", 512),
    }
    rates = _measure_in_turn(sides, rounds)
    work = "SAC with 1 environment, steps/s"
    ours = rates["Sluice"]
    return [
        *(Comparison(work, peer, ours, rates[peer]) for peer in (_SBX, _SB3, _TF_AGENTS)),
        Comparison(work, _BARE_UPDATE, ours, rates[_BARE_UPDATE], is_against_itself=True),
    ]


def compare_start(rounds: int, _seconds: float) -> list[Comparison]:
    """Prints a run's start-up time and its roles' memory. It adds no row to the speed table."""
    starts = [_measure_start() for _ in range(rounds)]
    header = list(starts[0])
    cells = [spread([start[heading] for start in starts], 1) for heading in header]
    print_table(header, [cells])
    return []


def _measure_in_turn(sides: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    rates = collections.defaultdict(list)
    for _ in range(rounds):
        for name, measure in sides.items():
            rates[name].append(measure())
            print(f"{name}: {rates[name][-1]:,.1f} a second", file=sys.stderr, flush=True)
    return rates


def _sluice_rate(preset: str, steps: int, log_interval: int, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as run_dir:
        harness.sluice(
            "train",
            f"--config={preset}",
            f"--run_dir={run_dir}",
            f"--max_steps={steps}",
            f"--set=learner.log_interval={log_interval}",
            "--set=learner.eval_interval=0",
            *flags,
        )
        reports = [report for report in harness.metrics(run_dir) if report["updates"]]
    # SAC's actors run a little ahead, so its updates are what counts.
    return _rate(reports, "updates" if preset.startswith("sac") else "env_steps")


def _peer_rate(script: str, agent: str, steps: int, *flags: str) -> float:
    log_interval = _ROLLOUT_STEPS if agent == "ppo" else _SAC_REPORT_STEPS
    warmup = 0 if agent == "ppo" else _PEER_WARMUP_STEPS
    # On these networks PyTorch's PPO is faster with one thread, and its SAC with its default.
    environment = {"OMP_NUM_THREADS": "1"} if (script, agent) == ("sb3", "ppo") else {}
    reports = peers.run(
        script,
        agent,
        *flags,
        f"--steps={warmup + steps}",
        f"--log_interval={log_interval}",
        f"--warmup_steps={warmup}",
        **environment,
    )
    return _rate([report for report in reports if report["env_steps"] > warmup], "env_steps")


def _rate(reports: list[dict[str, Any]], count_key: str) -> float:
    first, *_, last = reports
    return (last[count_key] - first[count_key]) / (last["time"] - first["time"])


def _bare_rate(module: str, *arguments: int) -> float:
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, (*arguments, _BARE_SECONDS))]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _measure_start() -> dict[str, float]:
    """The seconds until the first rollout has been trained on, and then each role's megabytes."""
    with tempfile.TemporaryDirectory() as run_dir:
        flags = ("--config=ppo_halfcheetah", f"--run_dir={run_dir}")
        began = time.time()
        with harness.process("-m", "sluice", "train", *flags) as run:
            harness.await_steps(run, run_dir, _ROLLOUT_STEPS)
            seconds = harness.metrics(run_dir)[0]["time"] - began
            measured = {"until the first rollout is trained on, s": seconds}
            harness.await_steps(run, run_dir, 5 * _ROLLOUT_STEPS)
            for child in psutil.Process(run.pid).children():
                words = child.cmdline()
                role = words[words.index("-m") + 1]
                measured[f"`{role}`, MB"] = child.memory_info().rss / 1e6
            return measured
