"""Whole episodes of a policy's likeliest actions, on fixed seeds.

As a program, it evaluates one checkpoint for the learner and writes the result into its folder.
"""

import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sluice_client.errors import DataError
from sluice_client.waiting import Wait
from sluice_client.wire.layout import RowKind

from .config import settings
from .config.schema import Config
from .envs import environments
from .envs.task import Task, describe
from .policies.policy import Policy
from .processes import cli
from .processes.stopping import StopRequest
from .runs import checkpoints, storage
from .spaces import leaves

_VERSION = 1
_RESULT = "evaluation.json"
_MOST_STEPS = 20_000  # Of an episode in a periodic evaluation, if it has no time limit.
_SLACK_SECONDS = 5.0  # This process yields to training.
_RESET, _STEP = (np.array([kind.value]) for kind in (RowKind.RESET, RowKind.STEP))


def at_last_stage(config: Config) -> Config:
    """Scores are comparable only on the same ranges, so a curriculum is judged by its end."""
    if config.env is None:
        return config
    env = msgspec.structs.replace(config.env, randomize=config.env.randomize.at_last_stage())
    return msgspec.structs.replace(config, env=env)


def play(
    task: Task,
    player: Policy,
    count: int,
    stop: threading.Event,
    *,
    after_call: Callable[[Any], object] = lambda env: None,
    render: bool = False,
    most_steps: float = math.inf,
) -> dict[str, Any]:
    """An episode of an environment without a time limit is cut off after `most_steps`."""
    returns: list[float] = []
    lengths: list[int] = []
    last_stage = len(task.env.randomize.curriculum)
    with environments.make(task.env, stage=lambda: last_stage, render=render) as env:
        limit = math.inf if env.spec and env.spec.max_episode_steps else most_steps
        for seed in (np.random.SeedSequence(task.config.seed).generate_state(count) >> 1).tolist():
            total, steps = _episode(task, player, env, seed, stop, after_call, limit)
            if steps == limit and limit not in lengths:
                logging.getLogger("sluice").warning(
                    "Cut an episode off after %d steps. Set env.max_episode_steps.", steps
                )
            if not np.isfinite(total):
                raise DataError(
                    f"reward is not finite in episode {len(returns)}. Fix the environment."
                )
            returns.append(total)
            lengths.append(steps)
    return {
        "mean_return": float(np.mean(returns)),
        "episodes": count,
        "std_return": float(np.std(returns)),
        "mean_length": float(np.mean(lengths)),
        "returns": returns,
    }


def _episode(
    task: Task,
    player: Policy,
    env: Any,
    seed: int,
    stop: threading.Event,
    after_call: Callable,
    limit: float,
) -> tuple[float, int]:
    observation, total, steps, ended = env.reset(seed=seed)[0], 0.0, 0, False
    player.advance(_RESET, np.zeros(1))
    after_call(env)
    wait = Wait("an episode to end (env.max_episode_steps sets a limit)", stop=stop,
                quiet_seconds=15.0)  # fmt: skip
    while not ended and steps < limit:
        wait.check()
        seen = [
            leaf.extract(observation).astype(leaf.field.dtype)[None] for leaf in task.observations
        ]
        action = leaves.for_environment(task.action_space, player.act(seen, None)["action"])
        observation, reward, terminated, truncated, _ = env.step(action[0])
        reward = np.asarray(reward, float).reshape(1)
        player.advance(_STEP, reward)
        after_call(env)
        total, steps, ended = total + reward.item(), steps + 1, terminated or truncated
    return total, steps


def read_result(checkpoint: Path) -> dict[str, Any]:
    return storage.read_record(checkpoint / _RESULT, _VERSION)


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    os.nice(10)  # Training comes first.
    checkpoint = checkpoints.verify(Path(flags.checkpoint))
    task = describe(config := at_last_stage(checkpoint.config()))
    player, count = task.make_policy(checkpoint.policy()), config.learner.eval_episodes

    def arm(_: object) -> None:  # SIGALRM ends the process, also in native code.
        signal.setitimer(signal.ITIMER_REAL, task.env.step_timeout_seconds + _SLACK_SECONDS)

    arm(None)
    result = play(task, player, count, stop, after_call=arm, most_steps=_MOST_STEPS)
    signal.alarm(0)
    result |= {name: checkpoint.state[name] for name in ("env_steps", "updates")}
    conditions = settings.select(
        config, ("env.randomize", "env.max_episode_steps", "learner.eval_episodes")
    )
    result["conditions"] = conditions | {"seed": str(config.seed)}
    storage.write_record(checkpoint.path / _RESULT, _VERSION, result)
    return 0


if __name__ == "__main__":
    command = cli.Command("", lambda flags: flags.add_text("checkpoint", "Its folder."), _run)
    cli.main("evaluation", command, sys.argv[1:])
