"""The coordinator against a real server, with no actor and no training."""

import threading

from learner.coordination.coordinator import Coordinator
from learner.progress.counters import Progress
from sluice import ReplayServer
from sluice_client.errors import ConfigError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from tests.support.in_process import task_of
from tests.support.processes import tiny, until

CONFIG = tiny("ppo")


def coordinator_on(server):
    return Coordinator(task_of(CONFIG), server.address, threading.Event())


def published(server):
    """The learner's state on a server, and its policy."""
    with Connection(server.address) as connection:
        _, model = control.read_policy(connection)
        return control.read_learner(connection), model


def await_heartbeat(server, start):
    """Blocks until the server holds the state of the learner with that start."""

    def has_beaten():
        state = control.read_learner(connection)
        return state is not None and state.start == start

    with Connection(server.address) as connection:
        until(has_beaten, "a heartbeat")


def test_a_restarted_server_has_the_policy_again_after_the_next_refresh(port):
    with ReplayServer(CONFIG, port=port) as server:
        coordinator = coordinator_on(server)
        coordinator.set_policy(b"weights")
        coordinator.refresh()
    with coordinator, ReplayServer(CONFIG, port=port) as server:
        coordinator.refresh()
        assert published(server)[1] == b"weights"


def test_of_two_learners_that_both_found_the_server_free_exactly_one_gives_way():
    def refused():
        errors = []
        for coordinator in (first, second):
            try:
                coordinator.refresh()
            except ConfigError as error:
                errors.append(str(error))
        return errors

    with (
        ReplayServer(CONFIG) as server,
        coordinator_on(server) as first,
        coordinator_on(server) as second,
    ):
        for coordinator in (first, second):
            coordinator.refuse_rival()
        for start, coordinator in enumerate((first, second)):
            coordinator.begin(Progress(), start)
            coordinator.set_policy(b"weights")
            # Heartbeats that fall together may each read before the other writes, for a while.
            await_heartbeat(server, start)
        [error] = until(refused, "one learner to give way")
    assert "Another learner is running" in error


def test_the_heartbeat_publishes_fresh_counters_and_no_thread_outlives_the_coordinator():
    progress = Progress(policy_version=3)
    with ReplayServer(CONFIG) as server:
        with coordinator_on(server) as coordinator:
            coordinator.begin(progress, start_number=2)
            coordinator.set_policy(b"weights")
            coordinator.refresh()
            progress.updates = 7
            until(lambda: published(server)[0].updates == 7, "a heartbeat")
            coordinator.end("stopped")
        state, _ = published(server)
    assert (state.status, state.start, state.policy_version) == ("stopped", 2, 3)
    names = [thread.name for thread in threading.enumerate()]
    assert not [name for name in names if name.startswith(("sluice-beat", "sluice-publish"))]
