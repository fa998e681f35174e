"""A small goal environment with a sparse reward, whose id is `sluice_core.envs.hover:Hover-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

_AXES = 3
_TOLERANCE = 0.1  # The target is about one two-thousandth of the room.
_FARTHEST_PLACE = 0.8  # Starts and goals keep away from the walls, which are at -1 and 1.
_THRUST = 0.05
_SPEED_KEPT = 0.7  # The share of its speed that drag leaves the drone at each step.

_Observation = dict[str, np.ndarray]


class Hover(gymnasium.Env):
    """A drone must fly to a point in a room, and stay there. An action is its thrust on each axis.

    It observes its velocity, its position as `achieved_goal`, and the point as `desired_goal`. The
    reward is 0 within 0.1 of the point and -1 elsewhere, so nothing says which way to fly.
    `info["is_success"]` says whether it is there now. An episode has 50 steps.
    """

    def __init__(self) -> None:
        vector = spaces.Box(-1, 1, (_AXES,))
        self.observation_space = spaces.Dict(
            observation=vector, achieved_goal=vector, desired_goal=vector
        )
        self.action_space = spaces.Box(-1, 1, (_AXES,))

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[_Observation, dict[str, Any]]:
        """Puts the drone, at rest, and the point at random places."""
        super().reset(seed=seed)
        self._position = self._random_place()
        self._goal = self._random_place()
        self._velocity = np.zeros(_AXES)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[_Observation, float, bool, bool, dict[str, Any]]:
        """Applies the thrust. A wall stops any motion towards it."""
        velocity = _SPEED_KEPT * self._velocity + _THRUST * np.clip(action, -1, 1)
        position = np.clip(self._position + velocity, -1, 1)
        self._velocity = position - self._position
        self._position = position
        observation = self._observe()
        reward = self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {})
        return observation, float(reward), False, False, {"is_success": bool(reward == 0)}

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any
    ) -> np.ndarray:
        """Returns the reward of one step, or of each in a batch."""
        distance = np.linalg.norm(achieved_goal - desired_goal, axis=-1)
        return np.where(distance <= _TOLERANCE, 0.0, -1.0)

    def _random_place(self) -> np.ndarray:
        return self.np_random.uniform(-_FARTHEST_PLACE, _FARTHEST_PLACE, _AXES)

    def _observe(self) -> _Observation:
        top_speed = _THRUST / (1 - _SPEED_KEPT)
        return {
            "observation": (self._velocity / top_speed).astype(np.float32),
            "achieved_goal": self._position.astype(np.float32),
            "desired_goal": self._goal.astype(np.float32),
        }


gymnasium.register("Hover-v0", "sluice_core.envs.hover:Hover", max_episode_steps=50)
