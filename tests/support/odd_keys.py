"""An environment whose `Dict` observation has unusual keys: `tests.support.odd_keys:OddKeys-v0`."""

import dataclasses
import enum

import gymnasium
import numpy as np
from gymnasium import spaces


class Colour(enum.Enum):
    RED = 1


class Joint(enum.IntEnum):
    KNEE = 40


class Side(str, enum.Enum):  # noqa: UP042
    LEFT = "left"


@dataclasses.dataclass(frozen=True, repr=False)
class Sensor:
    """A key that prints as its address."""

    number: int = 0


def box():
    return spaces.Box(-1, 1, (2,))


def dict_of(*keys):
    return spaces.Dict([(key, box()) for key in keys])


SPACES = {
    # Each of these is an input of an ONNX file, under its own name.
    "text": dict_of(
        *("a b", "é名", "a/b", "a%2Fb", ".", "..", "x:0", "^x", "1", "a.npy", "self", "values"),
        *("Identity:0", "Identity", "concat:0", "observation_1", "observation", "_index_0"),
    ),
    "any": spaces.Dict(
        [
            *dict_of(1, "1", "", "action", None, 2.5, (0, "a"), b"b", 10**30, "nul\0").items(),
            *dict_of(Colour.RED, Joint.KNEE, Side.LEFT, Sensor(), frozenset("abc")).items(),
            *dict_of(np.int64(9), "\ud800").items(),
            ("counted", dict_of(0, 1)),
            ("truth", dict_of(False, True)),
            ("numbered", dict_of(3, -7)),
            ("empty", spaces.Dict()),
            ("holed", spaces.Tuple([spaces.Dict(), box()])),
        ]
    ),
}


class OddKeys(gymnasium.Env):
    """Observes random values of one of `SPACES`."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, keys):
        self.observation_space = SPACES[keys]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), False, False, {}


gymnasium.register("OddKeys-v0", OddKeys, max_episode_steps=5)


def odd_keys(keys, **more):
    """The `env` section of a config."""
    return {"id": "tests.support.odd_keys:OddKeys-v0", "kwargs": {"keys": keys}, **more}
