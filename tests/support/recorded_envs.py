"""Environments for the tests of the Gymnasium adapter, and a plain reference for transitions.

It needs only the client and Gymnasium, so that tests can use it with any release of the latter.
"""

import functools

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from sluice_client.adapters.gymnasium import TransitionReader, VectorRecorder
from sluice_client.adapters.gymnasium.env_rows import EnvRows
from sluice_client.wire.blocks import INDEX, KIND

GAMMA = 0.5


class Scripted(gymnasium.Env):
    """Plays episodes of given lengths in turn, and notes what really happened in each.

    Each reset and each step observes a number of its own, which is also a step's reward.

    Args:
        script: For each episode, its length and whether it terminates. Otherwise it is truncated.
        first: The number of the first observation.
        reuses_array: Whether every observation is written into one array.

    Attributes:
        episodes: For each, its steps as (observation, action, reward, next observation, ending).
    """

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(1000)

    def __init__(self, script, first=0, reuses_array=False):
        self.episodes = []
        self._script = script
        self._number = first - 1
        self._array = np.zeros(1, np.float32)
        self._reuses_array = reuses_array

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._length, self._terminates = self._script[len(self.episodes) % len(self._script)]
        self.episodes.append([])
        return self._observe(), {}

    def step(self, action):
        steps = self.episodes[-1]
        ending = None
        if len(steps) + 1 == self._length:
            ending = "terminated" if self._terminates else "truncated"
        observation = self._observe()
        reward = float(self._number)
        steps.append((self._number - 1, int(action), reward, self._number, ending))
        return observation, reward, ending == "terminated", ending == "truncated", {}

    def _observe(self):
        self._number += 1
        self._array[0] = self._number
        return self._array if self._reuses_array else self._array.copy()


class ScriptedGoals(Scripted):
    """A goal environment, which achieves the numbers that a `Scripted` observes, and desires 0."""

    observation_space = spaces.Dict(
        achieved_goal=Scripted.observation_space, desired_goal=Scripted.observation_space
    )

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def _observe(self):
        return {"achieved_goal": super()._observe(), "desired_goal": np.zeros(1, np.float32)}


def recorded_columns(env, steps_taken):
    """The layout and the columns of episodes that are each left after so many steps at most."""
    rows = EnvRows(env.observation_space, env.action_space, None, AutoresetMode.DISABLED)
    calls = []
    for steps in steps_taken:
        calls += rows.after_reset(env.reset()[0])
        for action in range(steps):
            calls += rows.after_step(rows.before_step(action), env.step(action))
            if calls[-1].episodes:
                break
    columns = {KIND: np.concatenate([call.kinds for call in calls]), INDEX: np.arange(len(calls))}
    for place, field in enumerate(rows.layout.fields):
        values = [call.values[place].reshape(field.shape) for call in calls]
        columns[field.name] = np.stack(values)
    return rows.layout, columns


def expected_transitions(episodes, n_step):
    """The complete transitions of a `Scripted`'s episodes, in the form of `as_tuples`."""
    transitions = []
    for steps in episodes:
        for start, (observation, action, *_) in enumerate(steps):
            used = steps[start : start + n_step]
            *_, next_observation, ending = used[-1]
            if steps is episodes[-1] and ending is None and len(used) < n_step:
                continue  # Its episode is still running.
            reward = sum(step[2] * GAMMA**delay for delay, step in enumerate(used))
            discount = 0 if ending == "terminated" else GAMMA ** len(used)
            transitions.append((observation, action, reward, discount, next_observation))
    return transitions


def as_tuples(batch):
    """A batch's transitions as (observation, action, reward, discount, next observation)."""
    data = batch.data
    columns = (
        data["observation"][:, 0],
        data["action"],
        data["reward"],
        data["discount"],
        data["next_observation"][:, 0],
    )
    return list(zip(*(column.tolist() for column in columns), strict=True))


def read_queue(address, buffer, count, n_step=1):
    """Returns a batch of the first `count` transitions of a queue."""
    options = {"batch_size": count, "n_step": n_step, "gamma": GAMMA, "timeout_seconds": 60}
    with TransitionReader(address, buffer=buffer, **options) as reader:
        return reader.sample()


def scripted_makers(reuses_array=False):
    """Makes three environments, whose episodes end now together and now apart."""
    scripts = [[(2, True), (5, False)], [(2, False), (1, True), (1, False)], [(7, True)]]
    return [
        functools.partial(Scripted, script, 1000 * number, reuses_array)
        for number, script in enumerate(scripts)
    ]


def play(envs, mode):
    """Steps three environments, with one reset of them all and one of a single one on the way."""
    envs.reset()
    for step in range(30):
        _, _, terminated, truncated, _ = envs.step(np.arange(3) + 3 * step)
        has_ended = terminated | truncated
        if mode == AutoresetMode.DISABLED and has_ended.any():
            envs.reset(options={"reset_mask": has_ended})
        if step == 10:
            envs.reset()
        if step == 20:
            envs.reset(options={"reset_mask": np.array([False, False, True])})


def recorded_and_expected(address, queue, mode, vector=SyncVectorEnv, reuses_array=False):
    """Returns the 3-step transitions that a queue has after `play`, and those that happened."""
    envs = vector(scripted_makers(reuses_array), autoreset_mode=mode, copy=not reuses_array)
    with VectorRecorder(envs, address, buffer=queue, flush_interval=4) as recorder:
        play(recorder, mode)
        histories = envs.get_attr("episodes")
    expected = [found for episodes in histories for found in expected_transitions(episodes, 3)]
    recorded = as_tuples(read_queue(address, queue, len(expected), n_step=3))
    return sorted(recorded), sorted(expected)
