"""`sluice tune`, on real servers with writers and a learner's coordinator."""

import threading

import numpy as np
import pytest

from learner.coordination.coordinator import Coordinator
from learner.progress.counters import Progress
from sluice import ReplayServer
from sluice_client import Writer
from sluice_client.wire.tuning import FlushReport
from tests.support import processes
from tests.support.in_process import task_of
from tests.support.processes import finished, report, tiny, until


def tune(address, *flags):
    return finished("tune", f"--server_address={address}", *flags)


def published_interval(address):
    return processes.states(address)[0].tuning.flush_interval


def writers_on(address):
    return list(processes.states(address)[0].live_writers.values())


def intervals_on(address):
    reports = (FlushReport.from_stats(writer.stats) for writer in writers_on(address))
    return sorted(report.flush_interval for report in reports if report)


def add_rows(writer, count):
    for _ in range(count):
        writer.add({"x": np.float32(1)})


def test_writers_follow_a_tuning_through_a_restart_of_the_server_until_it_is_reset(port):
    address = f"127.0.0.1:{port}"
    with ReplayServer({}, port=port):
        first = Writer(address, flush_interval=1000)
        add_rows(first, 1)
        first.flush()
        output = tune(address, "--flush_interval=2").succeeds().output
        assert "that use it: 1 of 1" in output
        messages = writers_on(address)[0].sequence_number
        add_rows(first, 40)
        first.flush()
        assert writers_on(address)[0].sequence_number >= messages + 20
    with ReplayServer({}, port=port), first, Writer(address, flush_interval=7) as later:
        add_rows(later, 1)
        until(lambda: intervals_on(address) == [2, 2], "both writers to be tuned")
        tune(address, "--reset").succeeds()
        actors = report("status", f"--server_address={address}")["actors"]
        assert sorted(actor["flush_interval"] for actor in actors) == [7, 1000]


def test_the_learner_tunes_a_shard_that_was_down_and_the_servers_of_a_resumed_run(tmp_path, port):
    def coordinator_on(address):
        coordinator = Coordinator(task_of(config), address, threading.Event())
        coordinator.begin(Progress(), start_number=0)
        coordinator.track_flush_intervals(tmp_path)
        return coordinator

    def has_reached(address):
        coordinator.refresh()
        return published_interval(address) == "auto"

    config = tiny("ppo")
    with ReplayServer(config) as steady:
        both = f"{steady.address},127.0.0.1:{port}"
        with coordinator_on(both) as coordinator:
            output = tune(both, "--flush_interval=auto").succeeds().output
            assert f"{port} is not serving" in output
            with ReplayServer(config, port=port) as late:
                until(lambda: has_reached(late.address), "the late shard to be tuned")
                tune(both, "--flush_interval=9").succeeds()
                coordinator.end("stopped")
    with ReplayServer(config) as server, coordinator_on(server.address):
        assert published_interval(server.address) == 9


def test_a_server_with_only_plain_tables_is_refused():
    with ReplayServer("item_tables") as server:
        command = tune(server.address, "--flush_interval=8")
    assert command.wait() == 2 and "only plain Reverb tables" in command.output


@pytest.mark.parametrize(
    ("flag", "code", "problem"),
    [
        ("--flush_interval=0", 2, "must be at least 1"),
        ("--noreset", 2, "Give one of --flush_interval=N"),
        ("--flush_interval=8", 3, "Check that it runs there"),
    ],
)
def test_a_bad_value_or_a_missing_server_is_named(port, flag, code, problem):
    command = tune(f"127.0.0.1:{port}", flag, "--connect_timeout=1")
    assert command.wait() == code and problem in command.output
