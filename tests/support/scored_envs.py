"""An environment whose `info` has known numbers."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Scored(gymnasium.Env):
    """Has episodes of three steps, of which every fourth is a success, whatever the actions."""

    observation_space = spaces.Box(0, 3, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.steps = 0
        return np.zeros(1, np.float32), {"cost": 1000}

    def step(self, action):
        self.steps += 1
        has_ended = self.steps == 3
        info = {
            "is_success": has_ended and self.episodes % 4 == 0,
            "cost": self.steps,
            "arm": {"height": np.float32(10 - self.steps)},
            "broken": np.nan,
        }
        return np.full(1, self.steps, np.float32), 1.0, has_ended, False, info


gymnasium.register("Scored-v0", Scored)
