"""An environment whose episodes are all the same, whatever the seed and the policy."""

import gymnasium
import numpy as np
from gymnasium import spaces

EPISODE_STEPS = 6


class Repeating(gymnasium.Env):
    """Observes and pays the number of the step, and has only one action."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        observation = np.array([self.steps], np.float32)
        return observation, float(self.steps), self.steps == EPISODE_STEPS, False, {}


gymnasium.register("Repeating-v0", Repeating)
