"""Which tuning wins, and how a writer's flush rule and its report follow it."""

import pytest

from sluice_client.errors import DataError
from sluice_client.wire import commands
from sluice_client.wire.tuning import FlushReport, Tuning, newest
from sluice_client.writing.flush_rule import FlushRule


def test_a_later_tuning_wins_even_from_a_host_whose_clock_is_behind():
    first = Tuning().followed_by(8, unix_seconds=2000.0)
    second = first.followed_by("auto", unix_seconds=1000.0)
    assert newest([second, None, first]).flush_interval == "auto"


def test_a_later_tuning_wins_over_those_that_its_sender_never_saw():
    unseen = Tuning().followed_by(8, 1000.0).followed_by(16, 1001.0)
    assert newest([unseen, Tuning().followed_by(None, 1002.0)]).flush_interval is None


def test_a_changed_interval_keeps_to_the_size_of_a_message():
    rule = FlushRule("auto", envs=4, call_bytes=1 << 16)
    rule.set_interval(5)
    assert (rule.max_calls, rule.is_auto) == (5, False)
    rule.set_interval(1000)
    assert rule.max_calls == 32
    rule.set_interval("auto")
    assert (rule.max_calls, rule.is_auto) == (32, True)


@pytest.mark.parametrize("interval", [1, 10**15, "auto"])
def test_a_report_survives_being_sent_as_floats(interval):
    report = FlushReport(interval, max_calls=32, revision=1_800_000_000_001)
    stats = {name: float(value) for name, value in report.as_stats().items()}
    assert FlushReport.from_stats(stats) == report


@pytest.mark.parametrize("interval", [0, -1, 1.5, "fast"])
def test_a_command_with_an_interval_that_no_writer_could_use_is_malformed(interval):
    with pytest.raises(DataError):
        commands.decode(commands.encode(commands.Tune(1, Tuning(1, interval))))
