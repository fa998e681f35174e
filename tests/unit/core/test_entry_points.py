"""Ids that are registered, but from which no single environment can be made."""

import gymnasium
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec

from sluice_client.errors import ConfigError
from sluice_core.config.env import EnvConfig
from sluice_core.envs import environments

VECTOR = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.parametrize("env_id", ["Odd-v0", "Odd", "tests.toy_envs:Odd-v0"])
@pytest.mark.parametrize(
    ("registered", "cause"),
    [
        ({"vector_entry_point": VECTOR}, "has only a vector entry point"),
        ({"entry_point": VECTOR}, "is a vector environment"),
        ({"entry_point": lambda: CartPoleVectorEnv()}, "CartPoleVectorEnv.*returns one"),
        ({"entry_point": object}, "must inherit from the gymnasium.Env"),
        ({"entry_point": "tests.toy_envs:Missing"}, "names no class"),
        ({"entry_point": "tests.toy_envs"}, "names no class"),
    ],
)
def test_an_id_without_a_single_environment_is_refused(monkeypatch, env_id, registered, cause):
    monkeypatch.setitem(gymnasium.registry, "Odd-v0", EnvSpec("Odd-v0", **registered))
    with pytest.raises(ConfigError, match=f"env.id: .*{cause}"):
        environments.make(EnvConfig(id=env_id))


@pytest.mark.parametrize(
    ("env_id", "cause"), [("Hopper-v3", "gymnasium-robotics"), ("a:b:C-v0", "several colons")]
)
def test_a_retired_or_malformed_id_is_refused(env_id, cause):
    with pytest.raises(ConfigError, match=cause):
        environments.make(EnvConfig(id=env_id))
