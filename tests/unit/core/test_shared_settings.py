"""Which differences between their configs make a role refuse a server."""

import pytest

from sluice_client.errors import ConfigError
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_core.config import loader, settings
from sluice_core.config.to_replay_spec import replay_spec
from tests.support.processes import tiny
from tests.support.wire_examples import NUMBERED, server_state

ROLES = [settings.of_every_role, settings.of_learner_and_server]
CUSTOM = {"type": "custom", "factory": "mine:make"}


def published_by(config):
    return replay_spec(loader.load(config), layout=None).published_settings


def join(settings_of, config, published):
    check = CompatibilityCheck("server:1", settings_of(loader.load(config)), NUMBERED)
    check.check(server_state(settings=published))


@pytest.mark.parametrize("settings_of", ROLES)
@pytest.mark.parametrize(
    ("ours", "servers", "message"),
    [
        (tiny("ppo", agent__rollout_steps=64), tiny("ppo"), "rollout_steps is 64 here, but 96"),
        (tiny("sac", replay__sequence_length=5), tiny("sac"), "sequence_length is 5 here, but 2"),
        (
            tiny("sac", agent=CUSTOM),
            tiny("sac", agent=CUSTOM | {"rollout_steps": 64}),
            "rollout_steps is null here, but 64",
        ),
    ],
)
def test_a_role_that_differs_from_its_server_is_refused_by_key(settings_of, ours, servers, message):
    join(settings_of, servers, published_by(servers))
    with pytest.raises(ConfigError, match=message):
        join(settings_of, ours, published_by(servers))


@pytest.mark.parametrize("settings_of", ROLES)
def test_a_server_of_the_first_release_is_accepted_without_the_keys_that_it_lacks(settings_of):
    published = published_by(tiny("ppo"))
    del published["agent.rollout_steps"], published["replay.sequence_length"]
    join(settings_of, tiny("ppo"), published)
