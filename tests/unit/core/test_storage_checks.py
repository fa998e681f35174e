"""The settings that rule out a buffer on disk."""

import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader


@pytest.mark.parametrize(
    ("replay", "problem"),
    [
        ({"storage": "disk", "save": False}, "replay.storage is disk, but replay.save is false"),
        ({"storage": "disk", "read_once": True}, "replay.storage is disk, but replay.read_once"),
        ({"storage": "disk", "feed_normalization_table": True}, "normalization_table is fed"),
        ({"buffers": {"a": {"storage": "disk", "queue": True}}}, "a.storage is disk, but a queue"),
        ({"buffers": {"a": {"storage": "disk", "read_once": True}}}, "but read_once gives"),
        ({"buffers": {"a": {"storage": "disk"}}, "save": False}, "but replay.save is false"),
        ({"storage": "ssd"}, "replay.storage.*disk"),
    ],
)
def test_a_buffer_that_cannot_be_on_disk_is_refused_with_the_reason(replay, problem):
    with pytest.raises(ConfigError, match=problem):
        loader.load({"replay": replay})


def test_the_atari_preset_keeps_a_million_frames_on_disk():
    replay = loader.load("dqn_pacman").replay
    assert (replay.storage, replay.capacity_steps) == ("disk", 1_000_000)
