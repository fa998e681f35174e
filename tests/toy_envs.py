"""Small environments for the tests, with ids such as `tests.toy_envs:Counting-v0`.

Stored runs name these ids, so the module's path and the ids must not change.
"""

import ctypes
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counting(gymnasium.Env):
    """An environment whose every step can be told from every other, and which can fail on demand.

    It observes [its own random id, its steps so far, the step of the episode, the last action].

    Args:
        length: The steps of an episode.
        truncate: Whether an episode ends by truncation, and not by termination.
        bound: The bound of the action's second dimension.
        fault: How to fail at step `fault_at`. `_misbehave` has the choices.
        once: A path. If given, only the instance that creates this file fails.
        log: A folder, in which the time of each step is written down before the step returns.
        delay: The seconds that each step takes.
    """

    def __init__(
        self,
        length=3,
        truncate=False,
        bound=1.0,
        fault=None,
        fault_at=5,
        once=None,
        log=None,
        delay=0.0,
    ):
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = spaces.Box(np.float32([-1, -bound]), np.float32([1, bound]))
        self.length = length
        self.truncate = truncate
        self.delay = delay
        self.fault = fault
        self.fault_at = fault_at
        self.once = once
        self.log = log
        self.stream = None
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.stream is None:
            self.stream = int(self.np_random.integers(2**24))
        self.phase = 0
        return np.array([self.stream, self.steps, 0, 0], np.float64), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action} is out of bounds"
        time.sleep(self.delay)
        self.steps += 1
        self.phase += 1
        observation = np.array([self.stream, self.steps, self.phase, action[0]], np.float64)
        reward = 1.0
        if self.fault and self.steps == self.fault_at and self._is_my_turn():
            observation, reward = self._misbehave(observation)
        if self.log:
            with open(Path(self.log) / f"{os.getpid()}-{self.stream}", "a") as file:
                file.write(f"{time.time():.3f}\n")
        ended = self.phase == self.length
        return observation, reward, ended and not self.truncate, ended and self.truncate, {}

    def _is_my_turn(self):
        try:
            if self.once:
                Path(self.once).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _misbehave(self, observation):
        match self.fault:
            case "raise":
                raise RuntimeError("the simulator fell over")
            case "hang":
                time.sleep(3600)
            case "hang_in_c":  # Locking a mutex twice, which no signal interrupts.
                mutex = ctypes.create_string_buffer(64)
                for _ in range(2):
                    ctypes.CDLL(None).pthread_mutex_lock(mutex)
            case "hang_with_gil":
                mutex = ctypes.create_string_buffer(64)
                for _ in range(2):
                    ctypes.PyDLL(None).pthread_mutex_lock(mutex)
            case "segfault":
                ctypes.string_at(0)
            case "nan_observation":
                return observation * np.nan, 1.0
            case "too_large_observation":
                return observation * 1e300, 1.0
            case "infinite_reward":
                return observation, np.inf
            case "huge_reward":
                return observation, 1e38
            case "wrong_shape":
                return observation[:3], 1.0
        raise AssertionError(self.fault)


LARGEST = np.finfo(np.float64).max
OBSERVATION_SPACES = {
    "scalar": spaces.Box(-1, 1, (), np.float64),
    "discrete": spaces.Discrete(3, start=-1),
    "nested": spaces.Dict(
        {
            "camera": spaces.Box(0, 255, (4, 3, 1), np.uint8),
            "a/b c": spaces.Box(-1, 1, (2, 2), np.float16),
            "parts": spaces.Dict(
                gear=spaces.Discrete(4, start=7),
                counts=spaces.Box(-5, 5, (2,), np.int16),
                flags=spaces.Box(0, 1, (2,), np.bool_),
                pair=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
            ),
        }
    ),
    "gray": spaces.Box(0, 255, (36, 40), np.uint8),
    "colour": spaces.Box(0, 255, (37, 36, 3), np.uint8),
    "rgba": spaces.Box(0, 255, (5, 6, 4), np.uint8),
    "planes": spaces.Box(0, 1, (2, 36, 38), np.float32),
    "camera_and_state": spaces.Dict(
        camera=spaces.Box(0, 255, (36, 36, 1), np.uint8), state=spaces.Box(-9, 9, (3,), np.float64)
    ),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(-LARGEST, LARGEST, (2,), np.float64)]),
    "text": spaces.Text(5),
}
ACTION_SPACES = {
    "discrete": spaces.Discrete(3, start=-5),
    "scalar": spaces.Box(-0.1, 0.1, (), np.float64),
    "matrix": spaces.Box(np.float32([[0, 5], [-3, 2]]), np.float32([[1, 9], [-2, 2]])),
    "integers": spaces.Box(-2, 3, (2,), np.int32),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "binary": spaces.MultiBinary(2),
    "17 keys": spaces.MultiBinary(17),
    "choices": spaces.MultiDiscrete([[2, 3], [4, 1]], np.int16, start=[[-1, 0], [7, 2]]),
    "boxes": spaces.Dict(
        arm=spaces.Box(100, 300, (2, 1)),
        hand=spaces.Tuple([spaces.Box(0, 1, (), np.float64), spaces.Box(-2, 3, (2,), np.int32)]),
    ),
    "mixed": spaces.Dict(
        {
            "a/b c": spaces.Box(100, 300, (2,)),
            "gear": spaces.Discrete(3, start=-1),
            7: spaces.Tuple([spaces.MultiBinary([2, 2]), spaces.MultiDiscrete([2, 5])]),
        }
    ),
}


class AnySpaces(gymnasium.Env):
    """Observes random values of one of `OBSERVATION_SPACES`, and checks each action's space."""

    def __init__(self, observation, action, first_info=None):
        self.first_info = first_info or {}
        self.observation_space = OBSERVATION_SPACES[observation]
        self.action_space = ACTION_SPACES[action]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), self.first_info

    def step(self, action):
        assert isinstance(action, np.ndarray) == bool(
            self.action_space.shape or isinstance(self.action_space, spaces.Box)
        )
        assert self.action_space.contains(action), f"{action!r} is not in its space"
        return self.observation_space.sample(), 1.0, False, False, {}


class ShortOrLong(gymnasium.Env):
    """Episodes last 20 or 500 steps, by a coin and whatever the policy. Each step earns 1."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([20, 500])
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), 1.0, self.left == 0, False, {}


class Recall(gymnasium.Env):
    """Shows a cue once, and some steps later pays 1 for the action that matches it."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        self.left = self.np_random.integers(3, 7)
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.left -= 1
        reward = float(self.left == 0 and action == self.cue)
        return np.float32([0, self.left == 1]), reward, self.left == 0, False, {}


class Film(gymnasium.Env):
    """Observes an image whose every pixel is the step of the episode.

    It draws into one buffer, as some simulators do. `pay`, the reward of each step, and `props`,
    which each reset builds anew, are there to be randomized.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = spaces.Box(0, 255, (4, 4), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=5, render_mode=None):
        self.length = length
        self.render_mode = render_mode
        self.frame = np.zeros((4, 4), np.uint8)
        self.pay = 1.0
        self.props = {"lamp": 1.0}

    def reset(self, *, seed=None, options=None):
        self.frame[:] = 0
        self.props = {"lamp": 1.0}
        return self.frame, {}

    def step(self, action):
        self.frame += 1
        return self.frame, self.pay, self.frame[0, 0] == self.length, False, {}

    def render(self):
        return np.full((45, 60, 3), [40 * self.frame[0, 0], 0, 200], np.uint8)


gymnasium.register("Counting-v0", Counting)
gymnasium.register("AnySpaces-v0", AnySpaces, max_episode_steps=7)
for toy in (ShortOrLong, Recall, Film):
    gymnasium.register(f"{toy.__name__}-v0", toy)
