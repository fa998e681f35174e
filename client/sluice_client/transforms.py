"""The public `FrameStack` and `Hindsight`, with which a reader changes the rows that it samples.

They only describe a change, and hold no state, so several readers may share one.
"""

import inspect
import numbers
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from . import arguments
from .errors import ConfigError
from .wire.nest import Key, Path

# A key of the row, or the tuple of keys that leads to a value deeper in it.
FieldName: TypeAlias = Key | Path
GoalFunction: TypeAlias = Callable[[Any, Any, Any], Any]


class FrameStack:
    """Gives each row the last few frames of its episode, so that writers send each frame once.

    Every array of the observation gets an axis of `frames`, oldest first, before its own axes. An
    episode's first frame stands in for those before it, as in Gymnasium's `FrameStackObservation`.

    Args:
        frames: The frames in a stack.
        observation: Where a row has its frame: a key, or a tuple of keys for a nested value. It may
            be an array or a nest of them.
        next_observation: Where a row has the frame that its action led to, if it has that too. Its
            stack is then the observation's, moved on by that frame.

    Raises:
        ValueError: An argument is bad.
    """

    def __init__(
        self,
        frames: int,
        *,
        observation: FieldName = "observation",
        next_observation: FieldName | None = None,
    ) -> None:
        self.frames: int = arguments.positive_integer("frames", frames)
        self.observation: Path = _path("observation", observation)
        self.next_observation: Path | None = _optional_path("next_observation", next_observation)


class Hindsight:
    """Replaces the goal of some sequences by one that their episode achieved, and their rewards.

    This is hindsight experience replay. Observations must be the dicts of Gymnasium's goal
    environments, with `achieved_goal` and `desired_goal`. All rows of a sequence get the same goal.
    The buffer needs `max_episode_steps`, and an episode is sampled only once it has ended.

    Fields are named by a key of the row, or by a tuple of keys for a nested value. The functions
    get NumPy arrays with a first axis of steps, and may be called from a thread of the reader's.

    Args:
        compute_reward: Is called as `compute_reward(achieved_goal, desired_goal, info)`, as a goal
            environment's method is, and returns one reward for each step.
        strategy: With "future", the goal is what a random step achieved, from the sequence's first
            after the burn-in to the episode's last. With "final", it is what the last achieved.
        share: The probability that a sequence is relabelled. The default is 4 for each 1 left.
        compute_terminated: Is called like `compute_reward`, and says which steps terminate under
            the new goal. With None, no such flag changes.
        observation: Where a row has the observation from which its action was chosen.
        next_observation: Where it has the observation that its action led to. None says that this
            is the next row's `observation`. Neither applies to the rows of a `Recorder`.
        reward: Where it has the reward for its action.
        terminated: Where it has the flag that `compute_terminated` replaces.
        info: Where it has the values that the functions get as `info`. None gives an empty dict.

    Raises:
        ValueError: An argument is bad.
    """

    def __init__(
        self,
        compute_reward: GoalFunction,
        *,
        strategy: Literal["future", "final"] = "future",
        share: float = 0.8,
        compute_terminated: GoalFunction | None = None,
        observation: FieldName = "observation",
        next_observation: FieldName | None = "next_observation",
        reward: FieldName = "reward",
        terminated: FieldName = "terminated",
        info: FieldName | None = None,
    ) -> None:
        if strategy not in ("future", "final"):
            raise ConfigError(f'strategy must be "future" or "final", but it is {strategy!r}.')
        if not isinstance(share, numbers.Real) or not 0 <= float(share) <= 1:
            raise ConfigError(f"share must be a number from 0 to 1, but it is {share!r}.")
        _check_goal_function("compute_reward", compute_reward)
        if compute_terminated is not None:
            _check_goal_function("compute_terminated", compute_terminated)
        self.compute_reward: GoalFunction = compute_reward
        self.strategy: str = strategy
        self.share: float = float(share)
        self.compute_terminated: GoalFunction | None = compute_terminated
        self.observation: Path = _path("observation", observation)
        self.next_observation: Path | None = _optional_path("next_observation", next_observation)
        self.reward: Path = _path("reward", reward)
        self.terminated: Path = _path("terminated", terminated)
        self.info: Path | None = _optional_path("info", info)


def _path(argument: str, name: Any) -> Path:
    path = name if isinstance(name, tuple) else (name,)
    if not all(isinstance(key, str | int) for key in path):
        raise ConfigError(
            f"{argument} must be a key of the row, or a tuple of the keys that lead to one nested "
            f"value, but it is {name!r}."
        )
    return path


def _optional_path(argument: str, name: Any) -> Path | None:
    return None if name is None else _path(argument, name)


def _check_goal_function(argument: str, function: Any) -> None:
    try:
        inspect.signature(function).bind("achieved_goal", "desired_goal", "info")
    except ValueError:
        pass  # A compiled function may not say what it takes.
    except TypeError:
        raise ConfigError(
            f"{argument} must be a function of (achieved_goal, desired_goal, info), as a goal "
            f"environment's method is, but it is {function!r}."
        ) from None
