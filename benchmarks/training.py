"""Times training on HalfCheetah once it is under way, beside SBX, Stable-Baselines3 and TF-Agents.

A rate is taken between a run's first and last reports of progress after its first update. So it
includes all that recurs in a long run, and no side's start-up.
"""

import subprocess
import sys
from typing import Any

from .results import Results
from .tables import Comparison
from .timing import measure_in_turn
from .trainers import ROLLOUT_STEPS, sac_warmup_steps, train_peer, train_sbx_sac, train_sluice

_PEER_WARMUP_STEPS = 1024
_SAC_TIMED_STEPS = 1600
_BARE_SECONDS = 8

_SBX = "SBX"
_SB3 = "Stable-Baselines3"
_TF_AGENTS = "TF-Agents' example"
_BARE_UPDATE = "Sluice's bare update"
_BARE_WORK = "Sluice's bare work"


def compare_ppo(rounds: int, _seconds: float) -> Results:
    """PPO's steps a second with eight environments and with one. Runs have fixed lengths.

    SBX is left to `whole_runs`, since it still compiles after its first rollouts.
    """

    def ours(rollouts: int, *flags: str) -> float:
        return _rate(train_sluice("ppo", rollouts * ROLLOUT_STEPS, *flags).reports, "env_steps")

    def theirs(script: str, rollouts: int, *flags: str) -> float:
        run = train_peer(script, "ppo", rollouts * ROLLOUT_STEPS, *flags)
        return _rate(run.reports, "env_steps")

    sides = {
        "bare 8": lambda: _bare_rate("bare_ppo", 2, 4),
        "8": lambda: ours(20, "--set=actors.envs_per_actor=4"),
        "sb3 8": lambda: theirs("sb3", 5, "--envs=8"),
        "sb3 1": lambda: theirs("sb3", 4, "--envs=1"),
        "bare 1": lambda: _bare_rate("bare_ppo", 1, 1),
        "1": lambda: ours(12, "--num_actors=1", "--set=actors.envs_per_actor=1"),
        "example": lambda: theirs("tf_agents_example", 4),
    }
    rates = measure_in_turn(sides, rounds)
    eight = "PPO with 8 environments, steps/s"
    one = "PPO with 1 environment, steps/s"
    comparisons = [
        Comparison(eight, _SB3, rates["8"], rates["sb3 8"]),
        Comparison(eight, _BARE_WORK, rates["8"], rates["bare 8"]),
        Comparison(one, _SB3, rates["1"], rates["sb3 1"]),
        Comparison(one, _TF_AGENTS, rates["1"], rates["example"]),
        Comparison(one, _BARE_WORK, rates["1"], rates["bare 1"]),
    ]
    return Results(comparisons)


def compare_sac(rounds: int, _seconds: float) -> Results:
    """SAC's steps a second with one environment, and one update a step. Runs have fixed lengths."""

    def ours() -> float:
        run = train_sluice("sac", sac_warmup_steps() + _SAC_TIMED_STEPS, "--num_actors=1")
        return _rate(run.reports, "updates")  # The actor's steps are a little ahead of those.

    def theirs(script: str, updates: int, *flags: str) -> float:
        steps = _PEER_WARMUP_STEPS + updates
        run = train_peer(script, "sac", steps, *flags, warmup_steps=_PEER_WARMUP_STEPS)
        return _rate(run.reports, "env_steps")

    def sbx(updates: int) -> float:
        run = train_sbx_sac(_PEER_WARMUP_STEPS + updates, warmup_steps=_PEER_WARMUP_STEPS)
        return _rate(run.reports, "env_steps")

    sides = {
        _SB3: lambda: theirs("sb3", 640, "--envs=1"),
        _BARE_UPDATE: lambda: _bare_rate("bare_sac"),
        "Sluice": ours,
        _SBX: lambda: sbx(1536),
        _TF_AGENTS: lambda: theirs("tf_agents_example", 512),
    }
    rates = measure_in_turn(sides, rounds)
    work = "SAC with 1 environment, steps/s"
    others = (_SBX, _SB3, _TF_AGENTS, _BARE_UPDATE)
    return Results([Comparison(work, other, rates["Sluice"], rates[other]) for other in others])


def _rate(reports: list[dict[str, Any]], count_key: str) -> float:
    first, *_, last = reports
    return (last[count_key] - first[count_key]) / (last["time"] - first["time"])


def _bare_rate(module: str, *arguments: int) -> float:
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, (*arguments, _BARE_SECONDS))]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
