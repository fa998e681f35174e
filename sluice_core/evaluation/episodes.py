"""Plays whole episodes with a policy's likeliest actions, and reports their returns."""

import logging
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sluice_client.errors import DataError
from sluice_client.waiting import Wait
from sluice_client.wire.layout import RowKind
from sluice_core.config.schema import Config
from sluice_core.envs import environments, info_metrics
from sluice_core.envs.task import Task
from sluice_core.policies.policy import Policy
from sluice_core.spaces.actions import for_environment

from .step_limit import CUT_OFF_WARNING, step_limit

_log = logging.getLogger("sluice")

# The policy acts for a batch of environments, which here is a batch of one.
_RESET = np.array([RowKind.RESET.value])
_STEP = np.array([RowKind.STEP.value])


class _Episode(NamedTuple):
    total_reward: float
    steps: int
    was_cut_off: bool
    metrics: dict[str, float]


def at_last_stage(config: Config) -> Config:
    """Returns the config with its randomization fixed at the curriculum's last stage.

    Scores are comparable only on the same ranges, so a curriculum is judged by its end.
    """
    if config.env is None:
        return config
    env = msgspec.structs.replace(config.env, randomize=config.env.randomize.at_last_stage())
    return msgspec.structs.replace(config, env=env)


def play(
    task: Task,
    policy: Policy,
    count: int,
    stop: threading.Event,
    *,
    after_env_call: Callable[[Any], object] = lambda env: None,
    render: bool = False,
) -> dict[str, Any]:
    """Plays `count` episodes, on seeds that follow from the config's, and returns their scores.

    If the environment has no time limit, a very long episode is cut off, with a warning. It counts
    with its return so far, and "cut_off_episodes" says how many there were. The scores
    include `success_rate` if `info` has `is_success`, and the means of `env.info_metrics`.

    Args:
        after_env_call: Is given the environment after each `reset` and each `step`.
        render: Whether to make the environment so that it can render frames.

    Raises:
        DataError: If an episode's return is not finite.
        Interrupted: If `stop` is set.
    """
    returns: list[float] = []
    lengths: list[int] = []
    episode_metrics: list[dict[str, float]] = []
    metrics = info_metrics.InfoMetrics(task.env)
    cut_off_episodes = 0
    last_stage = len(task.env.randomize.curriculum)
    with environments.make(task.env, stage=lambda: last_stage, render=render) as env:
        max_steps = step_limit(env)
        for seed in _episode_seeds(task.config.seed, count):
            episode = _play_episode(
                task, policy, env, seed, stop, after_env_call, max_steps, metrics
            )
            if episode.was_cut_off:
                if not cut_off_episodes:
                    _log.warning(CUT_OFF_WARNING)
                cut_off_episodes += 1
            if not np.isfinite(episode.total_reward):
                raise DataError(
                    f"reward is not finite in episode {len(returns)}. Fix the environment."
                )
            returns.append(episode.total_reward)
            lengths.append(episode.steps)
            episode_metrics.append(episode.metrics)
    return {
        "mean_return": float(np.mean(returns)),
        "episodes": count,
        "std_return": float(np.std(returns)),
        "mean_length": float(np.mean(lengths)),
        "returns": returns,
        "cut_off_episodes": cut_off_episodes,
        **info_metrics.means(task.env, info_metrics.totals(episode_metrics), count),
    }


def _episode_seeds(run_seed: int, count: int) -> list[int]:
    """Returns a seed for each episode. Each fits a signed 32-bit integer."""
    unsigned = np.random.SeedSequence(run_seed).generate_state(count)
    return (unsigned >> 1).tolist()


def _play_episode(
    task: Task,
    policy: Policy,
    env: Any,
    seed: int,
    stop: threading.Event,
    after_env_call: Callable[[Any], object],
    max_steps: float,
    metrics: info_metrics.InfoMetrics,
) -> _Episode:
    observation = env.reset(seed=seed)[0]
    policy.advance(_RESET, np.zeros(1))
    after_env_call(env)
    wait = Wait(
        "an episode to end (env.max_episode_steps sets a limit)", stop=stop, quiet_seconds=15.0
    )
    total_reward = 0.0
    steps = 0
    ended = False
    while not ended and steps < max_steps:
        wait.check()
        inputs = [
            leaf.extract(observation).astype(leaf.field.dtype)[None] for leaf in task.observations
        ]
        outputs = policy.act(inputs, None)
        actions = for_environment(task.action_space, task.actions, outputs)
        observation, reward, terminated, truncated, info = env.step(actions[0])
        metrics.add(0, info)
        reward = np.asarray(reward, float).reshape(1)
        policy.advance(_STEP, reward)
        after_env_call(env)
        total_reward += reward.item()
        steps += 1
        ended = terminated or truncated
    return _Episode(total_reward, steps, was_cut_off=not ended, metrics=metrics.finish(0))
