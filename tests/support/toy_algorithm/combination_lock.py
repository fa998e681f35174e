"""An environment that is learnt in seconds. Its id is `combination_lock:CombinationLock-v0`."""

import gymnasium
from gymnasium import spaces

COMBINATION = (2, 0, 1, 1, 2)


class CombinationLock(gymnasium.Env):
    """Observes how many digits have been entered. The right action enters one more.

    Every step costs 1, right or wrong, so only bootstrapping can tell which action is better. The
    best return is -5.
    """

    observation_space = spaces.Discrete(len(COMBINATION) + 1)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.entered = 0
        return self.entered, {}

    def step(self, action):
        if action == COMBINATION[self.entered]:
            self.entered += 1
        is_open = self.entered == len(COMBINATION)
        return self.entered, -1.0, is_open, False, {}


gymnasium.register("CombinationLock-v0", CombinationLock, max_episode_steps=30)
