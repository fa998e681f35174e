"""What a start does to a journal that was written with another capacity."""

import pytest

from replay_server.durability import journal_files
from replay_server.durability.journal import Journal
from sluice_core.config import loader
from sluice_core.runs import config_history, storage
from sluice_core.runs.saved_capacity import with_saved_capacity

SAC = {"env": {"id": "Pendulum-v1"}, "agent": {"type": "sac"}}


def start(run_dir, capacity, appended=()):
    """Opens the journal, appends messages of these many steps, and returns the steps it keeps."""
    folder = run_dir / "replay/journal"
    folder.parent.mkdir(exist_ok=True)
    with Journal(folder, capacity) as journal:
        list(journal.restore())
        journal.sync({})
        for steps in appended:
            journal.append(b"message", steps)
        journal.sync({})
    return sum(segment.steps for segment in journal_files.survey(folder).segments)


def forget_capacity(run_dir):
    """Makes the index one of release 0.1.0."""
    path = run_dir / "replay/journal/index.json"
    index = storage.read_record(path, journal_files.VERSION)
    del index["version"], index["capacity_steps"], index["archive_files"]
    storage.write_record(path, 1, index)


def capacity_of(run_dir, config):
    return with_saved_capacity(loader.load(config), run_dir).replay.capacity_steps


@pytest.mark.parametrize("is_released", [False, True])
def test_a_smaller_capacity_removes_nothing_until_a_step_is_written(tmp_path, caplog, is_released):
    start(tmp_path, 8000, [500] * 16)
    if is_released:
        forget_capacity(tmp_path)
    assert start(tmp_path, 1000) == 8000
    assert "Further writing will remove the oldest 7000" in caplog.text
    assert start(tmp_path, 1000, [0]) == 8000  # As when a writer only joins and closes.
    assert capacity_of(tmp_path, {}) >= 8000
    assert start(tmp_path, 1000, [500]) == 1000
    assert capacity_of(tmp_path, {}) == 1000


def test_a_full_journal_restarts_with_its_own_capacity_without_a_warning(tmp_path, caplog):
    assert start(tmp_path, 1000, [70] * 40) > 1000
    start(tmp_path, 1000)
    assert "Further writing" not in caplog.text


@pytest.mark.parametrize("saved", [5000, 3_000_000])
def test_only_a_capacity_that_was_left_out_is_the_saved_one(tmp_path, saved):
    start(tmp_path, saved, [10])
    assert capacity_of(tmp_path, {}) == capacity_of(tmp_path, SAC) == saved
    assert capacity_of(tmp_path, {"replay": {"capacity_steps": 1_000_000}}) == 1_000_000
    assert capacity_of(tmp_path, {"replay": {"read_once": True}}) == 1_000_000


def test_a_saved_capacity_too_small_for_the_warm_up_gives_way_to_the_default(tmp_path):
    start(tmp_path, 500, [10])
    assert capacity_of(tmp_path, SAC) == 1_000_000


@pytest.mark.parametrize(
    ("configured", "expected"), [(None, 2_000_000), (1000, 2_000_000), (3_000_000, 3_000_000)]
)
def test_a_released_folder_gets_a_capacity_that_holds_all_its_steps(tmp_path, configured, expected):
    start(tmp_path, 3_000_000, [500_000] * 4)
    forget_capacity(tmp_path)
    if configured:
        config_history.save_config(
            tmp_path, loader.load({"replay": {"capacity_steps": configured}})
        )
    assert capacity_of(tmp_path, {}) == expected


def test_a_released_shard_that_filled_the_default_capacity_keeps_it(tmp_path):
    start(tmp_path, 1_000_000, [520_000] * 2)
    forget_capacity(tmp_path)
    assert capacity_of(tmp_path, SAC) == 1_000_000  # Its learner has this, and compares it.


def test_a_new_folder_gets_the_default_which_is_saved_as_a_plain_number(tmp_path):
    config = with_saved_capacity(loader.load({}), tmp_path / "new")
    assert "capacity_steps: 1000000\n" in loader.to_yaml(config)
