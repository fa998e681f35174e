"""Trains pairs of continuations from one checkpoint: one unbroken, and one that resumes from it.

The unbroken continuation is the rest of the run that saved the checkpoint. The resumed one is a new
`sluice train` on a copy of the checkpoint. PPO saves no replay, so that is all that it has to go on
after every process has been killed.
"""

import dataclasses
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sluice_core.envs.task import make_task
from sluice_core.evaluation import episodes
from sluice_core.policies.graph_policy import GraphPolicy
from sluice_core.runs import checkpoints

from . import harness, learning_runs

_ROLLOUT_STEPS = 2048
_CHECKPOINT_INTERVAL = 2 * _ROLLOUT_STEPS
# Both continuations are measured this many steps after their common checkpoint.
STEPS_AFTER = (2 * _ROLLOUT_STEPS, 6 * _ROLLOUT_STEPS, 12 * _ROLLOUT_STEPS)
# Each pair ends where the next begins, so no step of the unbroken run counts in two.
_RESUME_STEPS = tuple(number * STEPS_AFTER[-1] for number in range(1, 6))
_EPISODES = 8


@dataclasses.dataclass(frozen=True)
class Continuation:
    """The returns of a run at each of `STEPS_AFTER` a checkpoint.

    Attributes:
        policy: The mean return of its policy at that step, in new episodes with exploration.
        curve: The `mean_return` that it logged at that step.
    """

    policy: list[float]
    curve: list[float]


@dataclasses.dataclass(frozen=True)
class Pair:
    """Two continuations from the checkpoint at `step`."""

    step: int
    unbroken: Continuation
    resumed: Continuation


class _ExploringPolicy(GraphPolicy):
    """Samples its actions as in training, even where the caller asks for the likeliest."""

    def __init__(self, model: bytes, seed: int) -> None:
        super().__init__()
        self.load(model)
        self._rng = np.random.default_rng(seed)

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """Acts with its own source of noise in place of `rng`."""
        return super().act(observations, self._rng, rank)


def train_pairs(folder: Path, seed: int) -> list[Pair]:
    """Trains PPO on Hopper without a break, and again from five of that run's checkpoints."""
    shutil.rmtree(folder, ignore_errors=True)  # A run that was cut short would not be unbroken.
    unbroken = folder / "unbroken"
    harness.sluice(*_arguments(unbroken, seed))
    pairs = []
    for step in _RESUME_STEPS:
        resumed = folder / f"resumed-{step}"
        checkpoint = checkpoints.choose(unbroken, str(step)).path
        shutil.copytree(checkpoint, resumed / checkpoints.FOLDER / checkpoint.name)
        # A step is logged before it is saved, so the run goes on for one more rollout.
        last_step = step + STEPS_AFTER[-1] + _ROLLOUT_STEPS
        learning_runs.kill_at(last_step, resumed, _arguments(resumed, seed))
        pairs.append(Pair(step, _measure(unbroken, step), _measure(resumed, step)))
    return pairs


def _arguments(run_dir: Path, seed: int) -> tuple[str, ...]:
    return (
        "train",
        "--config=ppo_hopper",
        f"--run_dir={run_dir}",
        f"--seed={seed}",
        *learning_runs.ONE_ACTOR,
        f"--set=learner.checkpoint_interval={_CHECKPOINT_INTERVAL}",
        "--set=learner.keep_checkpoints=100",
    )


def _measure(run_dir: Path, first_step: int) -> Continuation:
    steps = [first_step + steps_after for steps_after in STEPS_AFTER]
    curve = {line["env_steps"]: line["mean_return"] for line in harness.metrics(str(run_dir))}
    return Continuation(
        policy=[round(_policy_return(run_dir, step), 1) for step in steps],
        curve=[round(curve[step], 1) for step in steps],
    )


def _policy_return(run_dir: Path, step: int) -> float:
    """Plays the policy of that step, on the same seeds in both continuations."""
    checkpoint = checkpoints.choose(run_dir, str(step))
    task = make_task(checkpoint.config())
    policy = _ExploringPolicy(checkpoint.policy(), seed=step)
    return episodes.play(task, policy, _EPISODES, threading.Event())["mean_return"]
