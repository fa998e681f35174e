"""Toy tasks in which each step shows a cue, and pays for the action that matches it.

Their ids are `tests.support.matching_envs:Matching-v0` and `...:Xor-v0`.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

from sluice_client.errors import SluiceError
from sluice_core.spaces.actions import action_leaves, choice_sizes, first_options

ACTION_SPACES = {
    "box": spaces.Box(100, 300, (1,)),
    "boxes": spaces.Dict(
        arm=spaces.Box(100, 300, (2,)), hand=spaces.Tuple([spaces.Box(-0.01, 0, ())])
    ),
    "choices": spaces.MultiDiscrete([3, 4], start=[-1, 5]),
    "mixed": spaces.Dict(
        force=spaces.Box(100, 300, (1,)),
        gear=spaces.Discrete(3, start=-1),
        keys=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([3, 4])]),
    ),
}


class IllegalAction(SluiceError):
    """It is Sluice's kind of error so that an actor stops, and does not just replace the task."""


class Matching(gymnasium.Env):
    """Shows a cue of 0 or 1, as 10,000 or 10,001, and pays up to 1 for matching it.

    A `Box` matches at a quarter or three quarters of its range, and a choice with its first or its
    last option. The reward is the mean over the action's entries. An episode is one step.

    Args:
        action: A key of `ACTION_SPACES`.
        mask_in: "info", "observation" or None. The mask forbids one option of each choice, at
            random. Where that is the match, any legal option earns the reward.
    """

    def __init__(self, action, mask_in=None):
        self.action_space = ACTION_SPACES[action]
        self.leaves = action_leaves(self.action_space)
        self.sizes = np.concatenate([choice_sizes(leaf.space) for leaf in self.leaves])
        self.mask_in = mask_in
        self.observation_space = spaces.Box(10_000, 10_001, (1,))
        if mask_in == "observation":
            mask_space = spaces.Box(0, 1, (self.sizes.sum(),), np.bool_)
            self.observation_space = spaces.Dict(cue=self.observation_space, action_mask=mask_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        self.forbidden = self.np_random.integers(self.sizes) if self.mask_in else self.sizes
        observation = np.float32([10_000 + self.cue])
        info = {}
        if self.mask_in:
            pairs = zip(self.sizes, self.forbidden, strict=True)
            mask = np.concatenate([np.arange(size) != option for size, option in pairs])
            if self.mask_in == "info":
                info["action_mask"] = mask
            else:
                observation = {"cue": observation, "action_mask": mask}
        self.observation = observation
        return observation, info

    def step(self, action):
        if not self.action_space.contains(action):
            raise IllegalAction(f"{action} is not in its space")
        scores = []
        options = []
        for leaf in self.leaves:
            values = leaf.extract(action).ravel()
            if isinstance(leaf.space, spaces.Box):
                shares = (values - leaf.space.low) / (leaf.space.high - leaf.space.low)
                scores += list(1 - 2 * abs(shares - (0.25 + self.cue / 2)))
            else:
                options += list(values - first_options(leaf.space))
        if (options == self.forbidden).any():
            raise IllegalAction(f"{action} is forbidden")
        matches = self.cue * (self.sizes - 1)
        scores += list((options == matches) | (self.forbidden == matches))
        return self.observation, float(np.mean(scores)), True, False, {}


class Xor(gymnasium.Env):
    """Shows two categories of 0 or 1, and pays 1 for saying whether they differ."""

    observation_space = spaces.Dict(left=spaces.Discrete(2), right=spaces.Discrete(2))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = {key: self.np_random.integers(2) for key in ("left", "right")}
        return self.shown, {}

    def step(self, action):
        differ = self.shown["left"] != self.shown["right"]
        return self.shown, float(action == differ), True, False, {}


gymnasium.register("Matching-v0", Matching)
gymnasium.register("Xor-v0", Xor)
