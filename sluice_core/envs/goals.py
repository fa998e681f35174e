"""Takes from a Gymnasium goal environment what hindsight needs, and checks that it will work.

Such an environment observes a dict with `achieved_goal` and `desired_goal`. Its method
`compute_reward(achieved_goal, desired_goal, info)` gives the reward of a step under any goal, and
it may have a `compute_terminated` that is called in the same way.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import msgspec
import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError
from sluice_client.transforms import GoalFunction
from sluice_core.config.env import EnvConfig
from sluice_core.config.schema import Config
from sluice_core.processes import construction
from sluice_core.spaces.leaves import observation_leaves

from . import environments
from .vector.single_view import SingleView

ACHIEVED_GOAL = "achieved_goal"
DESIRED_GOAL = "desired_goal"

# The steps on which a function is tried, as indices into a reset's achieved and desired goal.
_TRIAL_ACHIEVED = (0, 0, 1, 1, 0, 1, 0)
_TRIAL_DESIRED = (1, 0, 1, 0, 1, 0, 1)


class GoalEnv(NamedTuple):
    """What hindsight needs of an environment. Its functions take the goals of many steps at once.

    Attributes:
        compute_reward: Gives each step's reward.
        compute_terminated: Says which steps terminate. None if the environment has no such method.
        time_limit: The most steps in an episode.
    """

    compute_reward: GoalFunction
    compute_terminated: GoalFunction | None
    time_limit: int


def longest_episode(config: Config) -> int | None:
    """Returns how long the episodes are that replay must keep together, or None without hindsight.

    With hindsight it makes the environment once, and raises `ConfigError` if that does not suit.
    """
    if config.replay.hindsight is None or config.env is None:
        return None
    with opened(config.env) as goal_env:
        time_limit = goal_env.time_limit
    if time_limit > config.replay.capacity_steps:
        raise ConfigError(
            f"replay.hindsight needs whole episodes, but {config.env.id}'s have up to {time_limit} "
            f"steps, and replay.capacity_steps is {config.replay.capacity_steps}. Raise that, or "
            "lower env.max_episode_steps."
        )
    return time_limit


@contextlib.contextmanager
def opened(config: EnvConfig) -> Iterator[GoalEnv]:
    """Makes the environment and resets it once. Its functions work until the context ends.

    Raises `ConfigError` if it is not a goal environment, or has no time limit.
    """
    with environments.make(msgspec.structs.replace(config, frame_stack=1)) as env:
        _check_observations(config.id, env.observation_space)
        with construction.time_limit(config.id, config.step_timeout_seconds):
            observation, _ = env.reset(seed=0)
            compute_reward = _batched(env, "compute_reward", np.float32, observation)
            compute_terminated = _batched(env, "compute_terminated", np.bool_, observation)
        if compute_reward is None:
            raise ConfigError(
                f"replay.hindsight needs a goal environment, but {config.id} has no method "
                "compute_reward(achieved_goal, desired_goal, info). Add it, or remove that section."
            )
        time_limit = _time_limit(env, config)
        if time_limit is None:
            raise ConfigError(
                f"replay.hindsight keeps each episode together, but {config.id} has no time limit. "
                "Set env.max_episode_steps to the steps of its longest episode."
            )
        yield GoalEnv(compute_reward, compute_terminated, time_limit)


def _check_observations(env_id: str, space: Any) -> None:
    if not isinstance(space, spaces.Dict) or not {ACHIEVED_GOAL, DESIRED_GOAL} <= set(space.keys()):
        raise ConfigError(
            "replay.hindsight needs a goal environment, which observes a Dict with "
            f"{ACHIEVED_GOAL} and {DESIRED_GOAL}, but {env_id} observes {space}. Remove that "
            "section, or any wrapper that hides the goals."
        )
    achieved_shapes = _shapes(space[ACHIEVED_GOAL])
    if achieved_shapes is None or achieved_shapes != _shapes(space[DESIRED_GOAL]):
        raise ConfigError(
            f"replay.hindsight puts an {ACHIEVED_GOAL} in place of a {DESIRED_GOAL}, but in "
            f"{env_id} they are {space[ACHIEVED_GOAL]} and {space[DESIRED_GOAL]}. Make them arrays "
            "of one shape, or Dicts of such arrays."
        )


def _shapes(goal_space: Any) -> dict[tuple[str, ...], tuple[int, ...]] | None:
    """Returns the shape of each array of a goal, or None if its keys are not all text."""
    shapes = {leaf.keys: leaf.field.shape for leaf in observation_leaves(goal_space)}
    has_text_keys = all(isinstance(key, str) for keys in shapes for key in keys)
    return shapes if has_text_keys else None


def _time_limit(env: gymnasium.Env, config: EnvConfig) -> int | None:
    inner = env.unwrapped
    if isinstance(inner, SingleView):
        spec = inner.vector.spec
        return config.max_episode_steps or (spec.kwargs.get("max_episode_steps") if spec else None)
    return env.spec.max_episode_steps if env.spec else None


def _find_method(env: Any, name: str) -> GoalFunction | None:
    """Returns the method of the outermost wrapper that has it, or else of the environment."""
    while not hasattr(env, name):
        if isinstance(env, SingleView):
            env = env.vector
        elif isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
            env = env.env
        else:
            return None
    return getattr(env, name)


def _batched(env: gymnasium.Env, name: str, dtype: type, observation: Any) -> GoalFunction | None:
    """Returns a method of `env` as a function of many steps, or None if it has no such method.

    Gymnasium asks that these methods take batches, but many take only one step, or give one answer
    for a whole batch. So a batch is used only if it gives the answers that single steps do.
    """
    method = _find_method(env, name)
    if method is None:
        return None
    function = _GoalMethod(method, name, dtype)
    goals = (observation[ACHIEVED_GOAL], observation[DESIRED_GOAL])
    achieved = _stacked([goals[index] for index in _TRIAL_ACHIEVED])
    desired = _stacked([goals[index] for index in _TRIAL_DESIRED])
    try:
        answers = function.one_by_one(achieved, desired, {})
    except ConfigError as error:
        if isinstance(error.__cause__, NotImplementedError):  # A base class only declares it.
            return None
        raise
    with contextlib.suppress(ConfigError):
        if np.allclose(function.all_at_once(achieved, desired, {}), answers):
            return function.all_at_once
    return function.one_by_one


class _GoalMethod:
    """Calls `compute_reward` or `compute_terminated` for many steps, in either of two ways.

    Both return one value of `dtype` for each step, and raise `ConfigError` if the method fails.
    """

    def __init__(self, method: GoalFunction, name: str, dtype: type) -> None:
        self._method = method
        self._name = name
        self._dtype = dtype

    def all_at_once(self, achieved: Any, desired: Any, info: Any) -> np.ndarray:
        with self._explaining_failure():
            return self._as_column(self._method(achieved, desired, info), _count(achieved))

    def one_by_one(self, achieved: Any, desired: Any, info: Any) -> np.ndarray:
        steps = zip(_unstacked(achieved), _unstacked(desired), strict=True)
        with self._explaining_failure():
            answers = [self._method(*goals, info) for goals in steps]
            return self._as_column(answers, len(answers))

    def _as_column(self, answers: Any, count: int) -> np.ndarray:
        numbers = np.asarray(answers, np.float64).reshape(count)
        if not np.isfinite(numbers).all():
            raise ValueError("it did not return a finite number")
        return numbers.astype(self._dtype)

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise ConfigError(
                f"replay.hindsight called the environment's {self._name}(achieved_goal, "
                f"desired_goal, info), which failed with {error!r}. Make it give one value from "
                "the two goals alone: `info` is empty, as replay does not store it."
            ) from error


def _count(goals: Any) -> int:
    """Returns the number of steps in a batch of goals."""
    return _count(next(iter(goals.values()))) if isinstance(goals, dict) else len(goals)


def _stacked(goals: list[Any]) -> Any:
    """Makes a batch of goals. Goals that are dicts become a dict of arrays."""
    if isinstance(goals[0], dict):
        return {key: _stacked([goal[key] for goal in goals]) for key in goals[0]}
    return np.stack(goals)


def _unstacked(goals: Any) -> list[Any]:
    """Takes a batch of goals apart, into those of its steps."""
    if not isinstance(goals, dict):
        return list(goals)
    parts = [_unstacked(part) for part in goals.values()]
    return [dict(zip(goals, values, strict=True)) for values in zip(*parts, strict=True)]
