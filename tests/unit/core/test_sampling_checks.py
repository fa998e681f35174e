"""The configs in which hindsight or demonstrations cannot work, and what they ask of a server."""

import pytest

from sluice_client.errors import ConfigError
from sluice_client.network.compatibility import first_difference
from sluice_core.config import loader, settings
from sluice_core.config.to_replay_spec import replay_spec
from tests.support.processes import tiny

CUSTOM = {"type": "custom", "factory": "mine:make"}


def with_demos(agent_type="dqn", buffer=None, **changes):
    buffers = {"demos": buffer or {}, "other": {}}
    usual = {"replay__buffers": buffers, "replay__demonstrations": {"buffer": "demos"}}
    return tiny(agent_type, **usual | changes)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tiny("ppo", replay__hindsight={}), "hindsight needs an off-policy agent"),
        (tiny("sac", agent=CUSTOM, replay__hindsight={}), "give a Reader a Hindsight"),
        ({"replay": {"hindsight": {}}}, "give a Reader a Hindsight"),
        (tiny("sac", replay__hindsight={}, env__action_repeat=2), "with env.action_repeat"),
        (with_demos("ppo"), "demonstrations needs an off-policy agent"),
        (with_demos(agent=CUSTOM), "give a Reader shares"),
        (with_demos(replay__buffers={"demo": {}}), "is demos, but replay.buffers has demo"),
        (with_demos(buffer={"queue": True}), "demos.queue limits"),
        (with_demos(buffer={"read_once": True}), "demos.read_once limits"),
        (with_demos(buffer={"samples_per_insert": 2}), "demos.samples_per_insert limits"),
        (with_demos(buffer={"prioritized": True}), "only if replay.prioritized is"),
        (with_demos(buffer={"capacity_steps": 2}), "n_step .* no transition would fit"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        loader.load(config)


def test_only_the_buffer_of_demonstrations_is_fitted_to_the_learner():
    config = with_demos(agent__n_step=5, env__frame_stack=3, replay__prioritized=True)
    buffers = replay_spec(loader.load(config), layout=None, episode_steps=50).buffers
    found = [
        (b.longest_sequence, b.frame_stack, b.prioritized, b.max_episode_steps) for b in buffers
    ]
    assert found == [(5, 3, True, 50), (5, 3, True, 50), (2, 1, False, None)]


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (tiny("dqn", replay__hindsight={}), "replay.hindsight"),
        (with_demos(), "replay.demonstrations"),
    ],
)
def test_a_learner_needs_a_server_that_has_the_same_section(config, key):
    ours = settings.of_learner_and_server(loader.load(config))
    plain = settings.of_learner_and_server(loader.load(tiny("dqn")))
    assert first_difference(ours, plain, "there").startswith(key)
    assert first_difference(plain, ours, "there") is None
