"""Two environments with image observations, whose ids are benchmarks.tasks:NAME."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

_Reset = tuple[np.ndarray, dict[str, Any]]
_Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]

_PICTURE_PIXELS = 32
_SQUARE_PIXELS = 5
_GOAL_SHADE = 85
_OWN_SHADE = 170
# Distances are in widths of the picture.
_SPEED = 0.15
_REWARD_RADIUS = 0.5

_CAMERA_SHAPE = (108, 144)


class Reach(gymnasium.Env):
    """The agent steers a light square onto a dark one, and sees only a 32x32 picture of both.

    Each of an episode's 20 steps earns up to 1, falling to 0 at half the picture away.
    """

    observation_space = spaces.Box(0, 255, (_PICTURE_PIXELS, _PICTURE_PIXELS), np.uint8)
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> _Reset:
        """Puts both squares at random places."""
        super().reset(seed=seed)
        self._own, self._goal = self.np_random.uniform(0, 1, (2, 2))
        return self._picture(), {}

    def step(self, action: np.ndarray) -> _Step:
        """Moves the light square, and rewards its nearness to the dark one."""
        self._own = np.clip(self._own + _SPEED * action, 0, 1)
        distance = float(np.linalg.norm(self._own - self._goal))
        reward = max(1 - distance / _REWARD_RADIUS, 0)
        return self._picture(), reward, False, False, {}

    def _picture(self) -> np.ndarray:
        picture = np.zeros((_PICTURE_PIXELS, _PICTURE_PIXELS), np.uint8)
        for position, shade in ((self._goal, _GOAL_SHADE), (self._own, _OWN_SHADE)):
            top, left = np.rint(position * (_PICTURE_PIXELS - _SQUARE_PIXELS)).astype(int)
            picture[top : top + _SQUARE_PIXELS, left : left + _SQUARE_PIXELS] += shade
        return picture


class Noise(gymnasium.Env):
    """A 144x108 grayscale camera whose frames do not compress."""

    observation_space = spaces.Box(0, 255, _CAMERA_SHAPE, np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> _Reset:
        """Gives a random frame."""
        super().reset(seed=seed)
        return self._frame(), {}

    def step(self, action: np.ndarray) -> _Step:
        """Gives a random frame and no reward, whatever the action."""
        return self._frame(), 0.0, False, False, {}

    def _frame(self) -> np.ndarray:
        height, width = _CAMERA_SHAPE
        return np.frombuffer(self.np_random.bytes(height * width), np.uint8).reshape(height, width)


gymnasium.register("Reach-v0", "benchmarks.tasks:Reach", max_episode_steps=20)
gymnasium.register("Noise-v0", "benchmarks.tasks:Noise", max_episode_steps=1000)
