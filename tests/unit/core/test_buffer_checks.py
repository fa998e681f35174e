"""Named buffers whose settings would deadlock or be ignored are refused, by their key."""

import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        ({"capacity_steps": 10, "warmup_steps": 11}, "a.warmup_steps .* wait for ever"),
        ({"capacity_steps": 10, "sequence_length": 11}, "a.sequence_length .* no sequence"),
        ({"capacity_steps": 10, "max_episode_steps": 11}, "a.max_episode_steps .* not fit"),
        ({"capacity_steps": 10, "newest_steps": 11}, "a.newest_steps .* would be gone"),
        ({"max_episode_steps": 0}, "a.max_episode_steps"),
        ({"newest_steps": 0}, "a.newest_steps"),
        ({"queue": True, "newest_steps": 2}, "a.newest_steps cannot work with queue"),
        ({"read_once": True, "newest_steps": 2}, "a.newest_steps cannot work with read_once"),
        ({"queue": True, "warmup_steps": 2}, "a.warmup_steps cannot work with queue"),
        ({"queue": True, "samples_per_insert": 2}, "a.samples_per_insert cannot work with queue"),
        ({"queue": True, "prioritized": True}, "a.prioritized cannot work with queue"),
        ({"read_once": True, "samples_per_insert": 2}, "cannot work with read_once"),
        ({"slack_samples": 5}, "a.slack_samples has no effect"),
        ({"samples_per_insert": 0}, "a.samples_per_insert"),
    ],
)
def test_settings_that_cannot_work_are_refused(buffer, message):
    with pytest.raises(ConfigError, match=message):
        loader.load({"replay": {"buffers": {"a": buffer}}})


@pytest.mark.parametrize("name", ["", "..", "a/b", "-a", "a" * 65, "inbox", "training_table"])
def test_a_name_that_cannot_be_a_folder_or_is_taken_is_refused(name):
    with pytest.raises(ConfigError, match=r"replay\.buffers"):
        loader.load({"replay": {"buffers": {name: {}}}})


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        ({}, 1),
        ({"replay": {"warmup_steps": 1000}}, 1000),
        ({"replay": {"warmup_steps": 1000, "capacity_steps": 50}}, 50),
        ({"replay": {"warmup_steps": 1000, "read_once": True}}, 1),
        ({"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}}, 1000),
    ],
)
def test_training_table_has_a_warm_up_if_an_agent_or_the_user_asks_for_one(config, steps):
    assert loader.load(config).reader_warmup_steps == steps
