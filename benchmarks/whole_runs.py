"""Times whole runs on HalfCheetah beside SBX, from a command's start to its exit.

So a side's imports, compilation, warm-up and saving all count. Both sides make the same steps.
"""

from collections.abc import Callable

from .results import Results
from .tables import Comparison
from .timing import measure_in_turn
from .trainers import (
    ROLLOUT_STEPS,
    Run,
    sac_warmup_steps,
    train_sbx_ppo,
    train_sbx_sac,
    train_sluice,
)

_SHORT_PPO_STEPS = 50 * ROLLOUT_STEPS
_FULL_PPO_STEPS = 489 * ROLLOUT_STEPS  # The preset's million, in whole rollouts.
_SAC_STEPS = 20_480  # A multiple of the steps between two reports.


def compare_short(rounds: int, _seconds: float) -> Results:
    """The steps a second of PPO and of SAC, in runs that take a minute or two at most."""
    return Results([*_compare_ppo(_SHORT_PPO_STEPS, rounds), _compare_sac(_SAC_STEPS, rounds)])


def compare_full(rounds: int, _seconds: float) -> Results:
    """The steps a second of PPO over its preset's million steps. A round takes half an hour."""
    return Results(_compare_ppo(_FULL_PPO_STEPS, rounds))


def _compare_ppo(steps: int, rounds: int) -> list[Comparison]:
    def compare(work: str, actors: int, envs_per_actor: int) -> Comparison:
        flags = (f"--num_actors={actors}", f"--set=actors.envs_per_actor={envs_per_actor}")
        return _compare_runs(
            work,
            steps,
            ours=lambda: train_sluice("ppo", steps, *flags),
            theirs=lambda: train_sbx_ppo(steps, envs=actors * envs_per_actor),
            rounds=rounds,
        )

    # The first run of each side is not timed. It installs the peers, and fills the page cache.
    train_sluice("ppo", ROLLOUT_STEPS)
    train_sbx_ppo(ROLLOUT_STEPS, envs=1)
    return [
        compare("PPO with 8 environments", actors=2, envs_per_actor=4),
        compare("PPO with 1 environment", actors=1, envs_per_actor=1),
    ]


def _compare_sac(steps: int, rounds: int) -> Comparison:
    warmup_steps = sac_warmup_steps()

    def ours() -> Run:
        run = train_sluice("sac", steps, "--num_actors=1")
        updates = run.reports[-1]["updates"]
        if updates < steps - warmup_steps:
            raise AssertionError(f"Sluice made only {updates} updates in {steps} steps.")
        return run

    return _compare_runs(
        "SAC with 1 environment",
        steps,
        ours=ours,
        theirs=lambda: train_sbx_sac(steps, warmup_steps=warmup_steps),
        rounds=rounds,
    )


def _compare_runs(
    work: str, steps: int, *, ours: Callable[[], Run], theirs: Callable[[], Run], rounds: int
) -> Comparison:
    sides = {"Sluice": lambda: _rate(ours(), steps), "SBX": lambda: _rate(theirs(), steps)}
    rates = measure_in_turn(sides, rounds)
    return Comparison(f"{work}, {steps:,} steps, steps/s", "SBX", rates["Sluice"], rates["SBX"])


def _rate(run: Run, steps: int) -> float:
    """The steps a second of a run that was to make that many. It fails if the run made fewer."""
    made = run.reports[-1]["env_steps"]
    if made < steps:
        raise AssertionError(f"A run ended after {made} of its {steps} steps.")
    return steps / run.seconds
