"""Breakout, played by a policy that never fires."""

import msgspec
import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader, settings
from sluice_core.config.env import EnvConfig
from sluice_core.envs import environments
from tests.support.processes import ROOT

NOOP = 0


@pytest.mark.parametrize("seed", range(3))
def test_the_preset_starts_each_life(seed):
    with environments.make(loader.load("ppo_breakout").env) as env:
        env.reset(seed=seed)
        assert any(env.step(NOOP)[2] for _ in range(1000))
        assert env.unwrapped.ale.lives() == 0


def test_a_run_of_the_released_preset_may_resume_with_the_current_one():
    released = loader.load(ROOT / "tests/released/data/configs/ppo_breakout.yaml")
    current = loader.load("ppo_breakout")
    assert not released.env.auto_fire
    for settings_of in (settings.of_saved_replay, settings.of_saved_weights):
        assert settings_of(released) == settings_of(current)


def test_the_preset_suits_a_game_without_a_fire_action():
    config = msgspec.structs.replace(loader.load("ppo_breakout").env, id="ALE/Freeway-v5")
    with environments.make(config) as env:
        env.reset(seed=0)
        assert "FIRE" not in env.unwrapped.get_action_meanings()
        assert env.step(NOOP)[0] in env.observation_space


def test_an_environment_that_is_no_atari_game_is_refused():
    with pytest.raises(ConfigError, match=r"env\.auto_fire needs"):
        environments.make(EnvConfig(id="CartPole-v1", auto_fire=True))
