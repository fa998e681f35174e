"""Times whole runs on HalfCheetah beside SBX, from a command's start to its exit.

So a side's imports, compilation, warm-up and saving all count. Both sides make the same steps.
"""

import functools
from collections.abc import Callable

from sluice_core.algorithms.sac import SacConfig
from sluice_core.config import loader

from .results import Results
from .tables import Comparison
from .timing import measure_in_turn
from .trainers import ROLLOUT_STEPS, Run, train_peer, train_sluice

_SHORT_PPO_STEPS = 50 * ROLLOUT_STEPS
_FULL_PPO_STEPS = 489 * ROLLOUT_STEPS  # The preset's million, in whole rollouts.
_SAC_STEPS = 20_480  # A multiple of the steps between two reports.


def compare_short(rounds: int, _seconds: float) -> Results:
    """The steps a second of PPO and of SAC, in runs that take a minute or two at most."""
    ppo = _compare_ppo(_SHORT_PPO_STEPS, rounds)
    sac = _compare_runs(
        "SAC with 1 environment", _SAC_STEPS, ours=_sluice_sac, theirs=_sbx_sac, rounds=rounds
    )
    return Results([*ppo, sac])


def compare_full(_rounds: int, _seconds: float) -> Results:
    """The steps a second of PPO over its preset's million steps, in one round of half an hour."""
    return Results(_compare_ppo(_FULL_PPO_STEPS, rounds=1))


def _compare_ppo(steps: int, rounds: int) -> list[Comparison]:
    # The first run of each side is not timed. It installs the peers, and fills the page cache.
    _sluice_ppo(ROLLOUT_STEPS, actors=1, envs_per_actor=1)
    _sbx_ppo(ROLLOUT_STEPS, envs=1)
    return [
        _compare_runs(
            "PPO with 8 environments",
            steps,
            ours=functools.partial(_sluice_ppo, actors=2, envs_per_actor=4),
            theirs=functools.partial(_sbx_ppo, envs=8),
            rounds=rounds,
        ),
        _compare_runs(
            "PPO with 1 environment",
            steps,
            ours=functools.partial(_sluice_ppo, actors=1, envs_per_actor=1),
            theirs=functools.partial(_sbx_ppo, envs=1),
            rounds=rounds,
        ),
    ]


def _compare_runs(
    work: str, steps: int, *, ours: Callable[[int], Run], theirs: Callable[[int], Run], rounds: int
) -> Comparison:
    sides = {
        "Sluice": lambda: _rate(ours(steps), steps),
        "SBX": lambda: _rate(theirs(steps), steps),
    }
    rates = measure_in_turn(sides, rounds)
    return Comparison(f"{work}, {steps:,} steps, steps/s", "SBX", rates["Sluice"], rates["SBX"])


def _rate(run: Run, steps: int) -> float:
    """The steps a second of a run that was to make that many. It fails if the run made fewer."""
    made = run.reports[-1]["env_steps"]
    if made < steps:
        raise AssertionError(f"A run ended after {made} of its {steps} steps.")
    return steps / run.seconds


def _sluice_ppo(steps: int, *, actors: int, envs_per_actor: int) -> Run:
    flags = (f"--num_actors={actors}", f"--set=actors.envs_per_actor={envs_per_actor}")
    return train_sluice("ppo", steps, *flags)


def _sbx_ppo(steps: int, *, envs: int) -> Run:
    return train_peer("sb3", "ppo", steps, "--library=sbx", f"--envs={envs}")


def _sluice_sac(steps: int) -> Run:
    return train_sluice("sac", steps, "--num_actors=1")


def _sbx_sac(steps: int) -> Run:
    """SBX gets the warm-up of Sluice's preset, and makes as many updates in one call."""
    config = loader.load("sac_halfcheetah")
    assert isinstance(config.agent, SacConfig)
    flags = ("--library=sbx", "--envs=1", f"--updates_per_call={config.agent.updates_per_publish}")
    return train_peer("sb3", "sac", steps, *flags, warmup_steps=config.replay.warmup_steps)
