"""The environments that the stored runs name, as `released_envs:NAME`. Never change them."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Steer(gymnasium.Env):
    """Pays for an action near a target that the observation shows.

    The observations do not depend on the actions, so a rounding error in one action does not grow.
    An episode terminates at a random step, or else runs into its time limit.
    """

    observation_space = spaces.Box(-1, 1, (3,), np.float32)
    action_space = spaces.Box(-2, 2, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps_left = self.np_random.integers(10, 25)
        return self.observe(), {}

    def step(self, action):
        reward = self.reward(action)
        self.steps_left -= 1
        return self.observe(), reward, bool(self.steps_left == 0), False, {}

    def observe(self):
        self.target = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.target.copy()

    def reward(self, action):
        return -float(np.abs(action - self.target[:2]).sum())


class Choose(Steer):
    """Pays the entry of the observation that the action picks."""

    action_space = spaces.Discrete(3)

    def reward(self, action):
        return float(self.target[action])


class Watch(Steer):
    """Shows the target as a bright square in an image."""

    observation_space = spaces.Box(0, 255, (36, 36, 1), np.uint8)

    def observe(self):
        target = super().observe()
        row, column, brightness = (14 * (target + 1)).astype(int)
        image = np.zeros((36, 36, 1), np.uint8)
        image[row : row + 8, column : column + 8] = 220 + brightness
        return image


for environment in (Steer, Choose, Watch):
    gymnasium.register(f"{environment.__name__}-v0", environment, max_episode_steps=20)
