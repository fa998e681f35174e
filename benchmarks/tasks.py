"""Environments for the benchmarks. Ids: benchmarks.tasks:NAME."""

import gymnasium
import numpy as np
from gymnasium import spaces

_SIZE, _HALF = 32, 2


class Reach(gymnasium.Env):
    """Steer a light square onto a dark one, seeing only a 32x32 picture of both.

    Each of an episode's 20 steps earns up to 1, falling to 0 at half the picture away.
    """

    observation_space = spaces.Box(0, 255, (_SIZE, _SIZE), np.uint8)
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._own, self._goal = self.np_random.uniform(0, 1, (2, 2))
        return self._picture(), {}

    def step(self, action):
        self._own = np.clip(self._own + 0.15 * action, 0, 1)
        reward = max(1 - float(np.linalg.norm(self._own - self._goal)) / 0.5, 0)
        return self._picture(), reward, False, False, {}

    def _picture(self):
        picture = np.zeros((_SIZE, _SIZE), np.uint8)
        for place, shade in ((self._goal, 85), (self._own, 170)):
            row, column = np.rint(place * (_SIZE - 2 * _HALF - 1)).astype(int)
            picture[row : row + 2 * _HALF + 1, column : column + 2 * _HALF + 1] += shade
        return picture


class Noise(gymnasium.Env):
    """A 144x108 grayscale camera whose frames do not compress."""

    observation_space = spaces.Box(0, 255, (108, 144), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        frame = np.frombuffer(self.np_random.bytes(108 * 144), np.uint8).reshape(108, 144)
        return frame, 0.0, False, False, {}


gymnasium.register("Reach-v0", Reach, max_episode_steps=20)
gymnasium.register("Noise-v0", Noise, max_episode_steps=1000)
