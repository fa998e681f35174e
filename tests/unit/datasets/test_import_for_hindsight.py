"""An import says beforehand which of a dataset's steps the run's agent could not use."""

import threading

import numpy as np
import pytest

from sluice.datasets import checking, importing, message_rows
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.support.processes import tiny
from tests.support.sparse_envs import BIT_FLIP, save_episodes


def check(path, buffer="demos", demos=None, **changes):
    config = tiny(
        "dqn",
        env=BIT_FLIP,
        replay__hindsight={},
        replay__buffers={"demos": demos or {}, "other": {}},
        replay__demonstrations={"buffer": "demos"},
        **changes,
    )
    task = make_task(loader.load(config))
    dataset = checking.open_dataset(str(path), task.env)
    importing.check_suits_agent(dataset, task, buffer, threading.Event())


@pytest.fixture
def three_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(message_rows, "_MOST_ROWS", 4)  # Each episode then spans messages.
    return save_episodes(tmp_path / "steps.npz", BIT_FLIP, 3, act=lambda _: 0)


def test_steps_of_an_episode_without_an_end_are_counted_in_a_warning(three_episodes, caplog):
    check(three_episodes)
    assert "leaves out" not in caplog.text
    arrays = dict(np.load(three_episodes))
    arrays["timeouts"][9] = False
    np.savez(three_episodes, **arrays)
    check(three_episodes)
    assert "leaves out 10 of the 30 steps" in caplog.text


@pytest.mark.parametrize("buffer", ["demos", "training_table"])
def test_a_dataset_whose_episodes_are_all_too_long_is_refused(three_episodes, buffer):
    with pytest.raises(ConfigError, match=r"end within 9 steps.*30 of the 30"):
        check(three_episodes, buffer, env__max_episode_steps=9)
    check(three_episodes, "other", env__max_episode_steps=9)
    check(three_episodes, demos={"max_episode_steps": 10}, env__max_episode_steps=9)


def test_a_writers_rows_are_refused_as_demonstrations(tmp_path):
    np.savez(tmp_path / "rows.npz", **{"data/x": [1.0], "last": [True]})
    with pytest.raises(ConfigError, match="it has a Writer's rows"):
        check(tmp_path / "rows.npz")
