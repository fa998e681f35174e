"""A toy environment, both single and as a native vector in each autoreset mode.

Both kinds follow `Walk`, so each environment of a vector must give the rows of a single one.
"""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

MODES = [mode.value for mode in AutoresetMode]
OBSERVATION_SPACE = spaces.Box(-np.inf, np.inf, (4,), np.float32)
ACTION_SPACE = spaces.Discrete(3)


class Walk(gymnasium.Env):
    """Observes its seed's last digits, its episode, its step and the sum of its actions.

    An action is its own reward. Every fourth episode is a success. With `length`, all episodes are
    that long. Otherwise they have 1 to 5 steps, and end by termination and truncation in turn.
    """

    observation_space = OBSERVATION_SPACE
    action_space = ACTION_SPACE

    def __init__(self, length=None):
        self.length = length
        self.stream = 0
        self.episode = 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.stream = seed % 100_000
        self.episode += 1
        self.steps = 0
        self.position = 0
        return self.observe(), {"cost": 1000, "legal": self.legal()}

    def step(self, action):
        self.steps += 1
        self.position += int(action)
        has_ended = self.steps == (self.length or (self.stream + self.episode) % 5 + 1)
        info = {
            "is_success": has_ended and self.episode % 4 == 0,
            "cost": self.steps,
            "arm": {"height": np.float32(10 - self.steps)},
            "broken": np.nan,
            "legal": self.legal() * np.int8(not has_ended),
        }
        is_odd = self.episode % 2 == 1
        return self.observe(), float(action), has_ended and is_odd, has_ended and not is_odd, info

    def observe(self):
        return np.float32([self.stream, self.episode, self.steps, self.position])

    def legal(self):
        return np.int8(np.arange(3) != (self.stream + self.steps) % 3)


class WalkVector(gymnasium.vector.VectorEnv):
    """Several of `Walk`, which write their observations into one array again and again.

    Like CartPole's vector, it ignores `reset_mask` unless its mode needs that.

    Args:
        mode: How it resets.
        declared: The mode that it claims, if another.
        fault: What goes wrong at the third call of `step`: "raise", "hang", or "nan" in the second
            environment.
        once: A path. Only the instance that creates this file has the fault.
    """

    def __init__(
        self, num_envs, mode="NextStep", declared=None, length=None, fault=None, once=None
    ):
        self.num_envs = num_envs
        self.single_observation_space = OBSERVATION_SPACE
        self.single_action_space = ACTION_SPACE
        self.mode = AutoresetMode(mode)
        self.metadata = {"autoreset_mode": AutoresetMode(declared or mode)}
        self.walks = [Walk(length) for _ in range(num_envs)]
        self.observations = np.zeros((num_envs, 4), np.float32)
        self.has_ended = np.zeros(num_envs, bool)
        self.calls = 0
        self.fault = fault
        self.once = once

    def reset(self, *, seed=None, options=None):
        mask = np.ones(self.num_envs, bool)
        if options and self.mode == AutoresetMode.DISABLED:
            mask = options["reset_mask"]
        infos = {}
        for index in np.flatnonzero(mask).tolist():
            self._reset_one(index, infos, None if seed is None else seed + index)
        return self.observations, infos

    def step(self, actions):
        assert actions.shape == (self.num_envs,)
        rewards = np.zeros(self.num_envs)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        infos = {}
        for index, walk in enumerate(self.walks):
            if self.has_ended[index] and self.mode == AutoresetMode.NEXT_STEP:
                self._reset_one(index, infos)
                continue
            if self.has_ended[index]:
                terminated[index] = True
                continue
            observation, rewards[index], *ends, info = walk.step(actions[index])
            terminated[index], truncated[index] = ends
            self.observations[index] = observation
            self.has_ended[index] = any(ends)
            if any(ends) and self.mode == AutoresetMode.SAME_STEP:
                self._add_info(infos, {"final_obs": observation, "final_info": info}, index)
                self._reset_one(index, infos)
            else:
                self._add_info(infos, info, index)
        self.calls += 1
        if self.fault and self.calls == 3 and not (self.once and Path(self.once).exists()):
            self._misbehave()
        return self.observations, rewards, terminated, truncated, infos

    def _reset_one(self, index, infos, seed=None):
        self.observations[index], info = self.walks[index].reset(seed=seed)
        self.has_ended[index] = False
        self._add_info(infos, info, index)

    def _misbehave(self):
        if self.once:
            Path(self.once).touch()
        if self.fault == "raise":
            raise RuntimeError("the simulator fell over")
        if self.fault == "hang":
            time.sleep(3600)
        self.observations[1] = np.nan


class Painter(gymnasium.Env):
    """Observes a dict with a gray image of its last action, which is a dict too."""

    observation_space = spaces.Dict(
        {"image": spaces.Box(0, 255, (8, 8, 3), np.uint8), "steps": spaces.Discrete(3)}
    )
    action_space = spaces.Dict({"tens": spaces.Discrete(9), "units": spaces.Box(0, 5, (1,))})

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observe(0), {}

    def step(self, action):
        self.steps += 1
        shade = 10 * action["tens"] + action["units"][0]
        return self.observe(shade), 0.0, self.steps == 2, False, {}

    def observe(self, shade):
        return {"image": np.full((8, 8, 3), shade, np.uint8), "steps": self.steps}


def painters(num_envs, mode):
    """Gymnasium's own vector of `Painter`."""
    return gymnasium.vector.SyncVectorEnv([Painter] * num_envs, autoreset_mode=mode)


gymnasium.register("Painter-v0", Painter, vector_entry_point=painters)
gymnasium.register("Walk-v0", Walk, vector_entry_point=WalkVector)
gymnasium.register("OnlyVector-v0", vector_entry_point=WalkVector)
