"""Which servers a process accepts, judged from the states that they publish."""

import pytest

from sluice_client.errors import ConfigError
from sluice_client.network.compatibility import CompatibilityCheck, check_shards
from sluice_client.reading.sequence_reader import check_table
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, Layout
from tests.support.wire_examples import NUMBERED, server_state

SETTINGS = {"env.id": "Pendulum-v1"}


def make_check(**options):
    return CompatibilityCheck("server:1", SETTINGS, NUMBERED, **options).check


def matching_state(**changes):
    return server_state(**{"settings": SETTINGS} | changes)


def blocks_of(*fields, alignment="trajectory"):
    return BlockFormat(Layout(alignment, fields), context=1, length=4)


def test_a_server_may_have_more_settings_and_need_not_know_its_rows_yet():
    make_check()(matching_state(settings=SETTINGS | {"seed": "1"}, block_format=None))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"settings": {"env.id": "Ant-v5"}}, "env.id is Pendulum-v1 here, but Ant-v5 on the"),
        ({"settings": {}}, "env.id is Pendulum-v1 here, but not set"),
        ({"block_format": blocks_of(Field(("number",), "int32"))}, "number is int64 .* but int32"),
        (
            {"block_format": blocks_of(Field(("number",), "int64", (2,)))},
            r"but int64 of shape \(2,\)",
        ),
        (
            {"block_format": blocks_of(*NUMBERED.fields, Field(("more",), "bool"))},
            "more is absent here",
        ),
        (
            {"block_format": blocks_of(*NUMBERED.fields, alignment="gymnasium")},
            "but gymnasium rows",
        ),
    ],
)
def test_a_server_that_differs_is_refused_every_time_with_the_difference(changes, reason):
    check = make_check()
    for _ in range(2):
        with pytest.raises(ConfigError, match=f"server:1: .*{reason}"):
            check(matching_state(**changes))


def test_a_server_is_compared_again_when_it_restarts():
    check = make_check()
    check(matching_state(server_id=1))
    check(matching_state(server_id=2))
    with pytest.raises(ConfigError, match=r"env\.id"):
        check(matching_state(server_id=3, settings={}))


@pytest.mark.parametrize("first_run", ["first-run", ""])
def test_a_server_that_comes_back_with_another_run_is_refused(first_run):
    check = make_check()
    check(matching_state(run_id=first_run))
    with pytest.raises(ConfigError, match="the server now has second-run"):
        check(matching_state(server_id=2, run_id="second-run"))


def test_a_shard_may_come_back_with_another_run_but_not_with_other_settings(caplog):
    check = make_check(is_shard=True)
    check(matching_state())
    check(matching_state(server_id=2, run_id="second-run"))
    check(matching_state(server_id=3, run_id="second-run"))
    assert caplog.text.count("has come back without its replay") == 1
    with pytest.raises(ConfigError, match=r"env\.id"):
        check(matching_state(server_id=4, run_id="third-run", settings={}))


def test_shards_may_have_no_run_folder_or_no_rows_yet():
    check_shards(
        {
            "a:1": server_state(server_id=1, run_id=""),
            "b:1": server_state(server_id=2, run_id=""),
            "c:1": server_state(server_id=3, block_format=None),
        }
    )


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"server_id": 1}, "are one server"),
        ({"run_id": "a"}, "are one server, or have one replay"),
        ({"block_format": BlockFormat(NUMBERED, context=1, length=5)}, "hold other blocks"),
        ({"read_once": True}, "hold other blocks"),
        ({"prioritized": True}, "hold other blocks"),
    ],
)
def test_any_two_shards_that_cannot_work_together_are_refused(changes, reason):
    states = {
        "a:1": server_state(server_id=1, run_id="a"),
        "b:1": server_state(server_id=2, run_id="b"),
        "c:1": server_state(**{"server_id": 3, "run_id": "c"} | changes),
    }
    with pytest.raises(ConfigError, match=f"a:1 and c:1 {reason}"):
        check_shards(states)


def test_a_reader_needs_a_table_that_is_written_and_sequences_that_fit_its_blocks():
    state = server_state(longest_sequence=4)
    check_table(state, "training_table", sequence_length=4)
    with pytest.raises(ConfigError, match=r"sequence_length \(5\) is larger"):
        check_table(state, "training_table", sequence_length=5)
    with pytest.raises(ConfigError, match="to training_table, not to 'other'"):
        check_table(state, "other", sequence_length=4)
