"""How a mask gets from an environment into its observation, and which masks are refused."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from sluice_client.errors import ConfigError, DataError
from sluice_core.config.env import EnvConfig
from sluice_core.envs import action_masks, environments
from sluice_core.envs.action_masks import ActionMasked
from sluice_core.envs.task import read_spaces

MIXED = spaces.Dict(
    [
        ("keys", spaces.MultiDiscrete([2, 3])),
        ("force", spaces.Box(0, 1, (1,))),
        ("gear", spaces.Discrete(2)),
    ]
)


class Giving(gymnasium.Env):
    """Gives `info` at a reset, and none at the step that ends its episode."""

    def __init__(self, info, action_space=MIXED, observation_space=None):
        self.info = info
        self.action_space = action_space
        self.observation_space = observation_space or spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        return 4, self.info

    def step(self, action):
        return 3, 0.0, False, True, {}


@pytest.mark.parametrize(
    "mask",
    [
        [1, 0, 0, 1, 1, 0, 1],
        np.array([1, 0, 0, 1, 1, 0, 1], bool),
        np.float32([1, 0, 0, 1, 1, 0, 1]),
        [[True, False], [False, True, True], [False, True]],
        {"gear": np.int8([0, 1]), "force": None, "keys": (np.int8([1, 0]), np.int8([0, 1, 1]))},
    ],
    ids=["list", "bool", "float", "lists", "as Gymnasium's sample takes it"],
)
def test_a_mask_in_info_joins_the_observation_as_one_vector(mask):
    env = ActionMasked(Giving({"mask": mask}), "mask")
    observation, _ = env.reset()
    assert env.observation_space.contains(observation)
    assert observation["observation"] == 4
    assert observation["mask"].tolist() == [1, 0, 0, 1, 1, 0, 1]


def test_an_episodes_last_step_needs_no_mask():
    observation, *_ = ActionMasked(Giving({}), "mask").step(None)
    assert observation["mask"].all()


@pytest.mark.parametrize(
    ("info", "problem"),
    [
        ({"legal": 1}, r"neither the observation nor `info` has that key .*\['legal'\]"),
        ({"mask": [1, 1]}, "has 2 entries, but needs 7"),
        ({"mask": [1, 1, 0, 0, 0, 1, 1]}, "allows no action"),
        ({"mask": [0, -np.inf, 0, 0, 0, 0, 0]}, "1 for legal and 0 for illegal"),
        ({"mask": "1010101"}, "1 for legal and 0 for illegal"),
    ],
)
def test_a_mask_that_cannot_be_obeyed_is_refused(info, problem):
    with pytest.raises(DataError, match=problem):
        ActionMasked(Giving(info), "mask").reset()


def test_an_observed_mask_of_the_wrong_size_is_refused_before_any_reset():
    observed = spaces.Dict(mask=spaces.MultiBinary(3))
    with pytest.raises(ConfigError, match="has 3 entries, but needs 7"):
        ActionMasked(Giving({}, observation_space=observed), "mask")


def test_taxis_mask_is_stacked_like_the_rest_of_its_observation():
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
    with environments.make(EnvConfig(id=taxi, action_mask="action_mask", frame_stack=2)) as env:
        env.reset(seed=0)
        observation, *_, info = env.step(0)
    assert observation["action_mask"][-1].tolist() == info["action_mask"].tolist()


@pytest.mark.parametrize(("key", "warnings"), [(None, 1), ("action_mask", 0)])
def test_a_mask_that_the_config_does_not_name_is_pointed_out_once(caplog, key, warnings):
    config = EnvConfig(id=f"Board-{key}", action_mask=key)
    action_masks.point_out_unused(config, np.zeros(1), {})
    assert not caplog.records
    action_masks.point_out_unused(config, np.zeros(1), {"action_mask": [1]})
    action_masks.point_out_unused(config, {"action_mask": [1]}, {})
    assert caplog.text.count("--set=env.action_mask=action_mask") == warnings


def test_a_mistyped_key_is_refused_before_a_run_starts():
    with pytest.raises(ConfigError, match=r"'action_msk'.*`info` has .*'action_mask'"):
        read_spaces(EnvConfig(id="Taxi-v4", action_mask="action_msk"))
