"""How the numbers in the `info` of steps become those of episodes, and their means."""

import numpy as np
import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.env import EnvConfig
from sluice_core.envs import environments, info_metrics


def play(episodes, **listed):
    """The means over episodes, each of which is a list of its steps' `info`."""
    config = EnvConfig(id="Toy-v0", info_metrics=listed)
    metrics = info_metrics.InfoMetrics(config)
    results = []
    for episode in episodes:
        for info in episode:
            metrics.add(0, info)
        results.append(metrics.finish(0))
    return info_metrics.means(config, info_metrics.totals(results), len(results))


@pytest.mark.parametrize(
    ("reduction", "expected"), [("last", -3), ("sum", -12), ("mean", -4), ("max", -2), ("min", -7)]
)
def test_a_reduction_takes_the_steps_that_have_the_key(caplog, reduction, expected):
    episode = [{"x": -2}, {"x": np.float32(-7)}, {}, {"x": np.array([-3.0])}, {}]
    assert play([episode], x=reduction) == {"info/x": expected}
    assert not caplog.text


def test_success_is_judged_at_the_end_unless_the_config_says_otherwise():
    lost_again = [{"is_success": True}, {"is_success": np.False_}]
    won = [{"is_success": 0.0}, {"is_success": 5}]
    assert play([lost_again, won]) == {"success_rate": 0.5}
    assert play([lost_again, won], is_success="max") == {"success_rate": 1}


@pytest.mark.parametrize("info", [{}, {"other": 1}, None])
def test_an_environment_without_success_has_no_rate_and_no_warning(caplog, info):
    assert play([[info]]) == {}
    assert not caplog.text


def test_an_episode_without_success_among_others_is_a_failure_with_one_warning(caplog):
    assert play([[{}], [{}], [{"is_success": True}], [{}]]) == {"success_rate": 0.25}
    assert caplog.text.count("as failures") == 1


def test_a_slash_is_part_of_a_key_or_else_leads_into_a_dict():
    info = {"a/b": 1, "a": {"b": 2, "c": 3}}
    assert play([[info]], **{"a/b": "last", "a/c": "last"}) == {"info/a/b": 1, "info/a/c": 3}


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e300, 10**400, "7", None, [1, 2], [1, [2]], {}])
def test_what_is_no_finite_number_spoils_only_its_episode_with_one_warning(caplog, bad):
    spoilt = [{"x": 1}, {"x": bad}, {"x": 1}]
    assert play([spoilt, [{"x": 5}], spoilt], x="sum") == {"info/x": 5}
    assert caplog.text.count("not one finite number") == 1


def test_only_the_last_value_must_be_a_number_if_only_that_counts():
    episodes = [[{"x": np.nan}, {"x": 4}], [{"x": 100}, {"x": np.nan}]]
    assert play(episodes, x="last") == {"info/x": 4}


def test_a_key_that_never_comes_has_no_value_and_one_warning(caplog):
    assert play([[{"x": 1}]] * 2, y="sum") == {"info/y": None}
    assert caplog.text.count("had no 'y'") == 1


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"x": "total"}, "sum"),
        ({"x" * 96: "sum"}, "shorter name"),
        ({f"x{number}": "sum" for number in range(32)}, "Remove some"),
    ],
)
def test_a_list_that_cannot_work_is_refused(listed, message):
    with pytest.raises(ConfigError, match=message):
        environments.make(loader.load({"env": {"id": "CartPole-v1", "info_metrics": listed}}).env)
