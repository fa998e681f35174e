"""The flag `--seeds`, and the order and the outcome of training several seeds."""

import threading

import pytest

from sluice.local_run import seeds
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.processes import flag_types


@pytest.fixture
def stop():
    event = threading.Event()
    event.exit_code = 130
    return event


@pytest.mark.parametrize("text", ["", "0,", "a,b", "1.5", "-1", "0,1,0", str(2**63)])
def test_a_bad_list_of_seeds_is_refused(text):
    with pytest.raises(ConfigError, match="--seeds must be"):
        flag_types.seeds("--seeds", text)


@pytest.mark.parametrize(
    ("codes", "trained", "code", "summary"),
    [
        ({5: 0, 1: 0}, [5, 1], 0, "Every seed has finished"),
        ({0: 3, 1: 0, 2: 1}, [0, 1, 2], 3, "finished: 1; failed: 0,2."),
        ({0: 0, 1: 130, 2: 0}, [0, 1], 130, "finished: 0; still to train: 1,2."),
    ],
)
def test_a_failure_spares_the_other_seeds_and_a_stop_does_not(
    tmp_path, stop, caplog, codes, trained, code, summary
):
    order = []

    def train(seed):
        order.append(seed)
        return codes[seed]

    assert seeds.train_in_turn(tmp_path, list(codes), train, stop) == code
    assert order == trained and summary in caplog.text


def test_a_stop_just_as_a_seed_finishes_starts_no_other(tmp_path, stop, caplog):
    def train(_):
        stop.set()
        return 0

    assert seeds.train_in_turn(tmp_path, [0, 1], train, stop) == 130
    assert "finished: 0; still to train: 1." in caplog.text


def test_a_users_own_folders_with_the_names_of_seeds_are_not_taken_for_them(tmp_path):
    (tmp_path / "seed-0").mkdir()
    (tmp_path / "seed-0/resolved_config.yaml").touch()
    assert seeds.saved_seeds(tmp_path) == []


def test_starting_over_moves_every_seeds_run_aside_before_the_first_trains(tmp_path):
    logs = [tmp_path / f"seed-{seed}/flush_intervals.jsonl" for seed in range(3)]
    for log in logs:
        log.parent.mkdir()
        log.touch()
    configs = dict.fromkeys((0, 1), loader.load("ppo_cartpole"))
    with seeds.claimed_folders(tmp_path, configs, fresh=True):
        assert [log.exists() for log in logs] == [False, False, True]
        assert len(list(tmp_path.glob("*/previous-*/flush_intervals.jsonl"))) == 2


def test_a_seed_has_its_own_saved_config_and_a_new_one_that_of_the_lowest(tmp_path):
    with seeds.claimed_folders(tmp_path, dict.fromkeys((10, 2), loader.load({})), fresh=False):
        pass
    assert seeds.saved_seeds(tmp_path) == [2, 10]
    assert seeds.saved_config(tmp_path, 10).parent.name == "seed-10"
    assert seeds.saved_config(tmp_path, 0).parent.name == "seed-2"
