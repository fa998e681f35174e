"""Toy environments whose rewards random actions do not find, and datasets of their episodes."""

import gymnasium
import numpy as np
from gymnasium import spaces

BITS = 10
CODE = (2, 0, 3, 3, 1, 0, 2, 1, 3, 0)


class BitFlip(gymnasium.Env):
    """An action flips one bit. A step costs 1, unless it makes the goal, which ends the episode."""

    def __init__(self):
        bits = spaces.MultiBinary(BITS)
        self.observation_space = spaces.Dict(achieved_goal=bits, desired_goal=bits)
        self.action_space = spaces.Discrete(BITS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, BITS), dtype=np.int8)
        return self._observe(), {}

    def step(self, action):
        self._bits[action] ^= 1
        reward = float(self.compute_reward(self._bits, self._goal, {}))
        return self._observe(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observe(self):
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}


class Safe(gymnasium.Env):
    """Opens, with a reward of 1, after the ten digits of `CODE`. A wrong digit ends the episode."""

    observation_space = spaces.Discrete(len(CODE) + 1)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._digits = 0
        return 0, {}

    def step(self, action):
        is_right = bool(action == CODE[self._digits])
        self._digits += is_right
        is_open = self._digits == len(CODE)
        return self._digits, float(is_open), is_open or not is_right, False, {"is_success": is_open}


gymnasium.register("BitFlip-v0", BitFlip, max_episode_steps=BITS)
gymnasium.register("Safe-v0", Safe)
BIT_FLIP = {"id": "tests.support.sparse_envs:BitFlip-v0"}
SAFE = {"id": "tests.support.sparse_envs:Safe-v0"}


def save_episodes(path, env, count, act=None):
    """Saves the episodes that `act(observation)`, or else random actions, give as an .npz file."""
    steps = []
    with gymnasium.make(env["id"]) as made:
        made.action_space.seed(0)
        for seed in range(count):
            observation, _ = made.reset(seed=seed)
            has_ended = False
            while not has_ended:
                action = made.action_space.sample() if act is None else act(observation)
                following, reward, terminated, truncated, _ = made.step(action)
                step = {"actions": action, "rewards": reward}
                step |= {"terminals": terminated, "timeouts": truncated and not terminated}
                step |= _arrays("observations", observation)
                steps.append(step | _arrays("next_observations", following))
                observation = following
                has_ended = terminated or truncated
    np.savez(path, **{name: [step[name] for step in steps] for name in steps[0]})
    return path


def _arrays(name, observation):
    if isinstance(observation, dict):
        return {f"{name}/{key}": part for key, part in observation.items()}
    return {name: observation}
