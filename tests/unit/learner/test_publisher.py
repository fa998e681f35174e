import concurrent.futures
import dataclasses
import threading

import msgspec
import pytest

from learner.coordination.announcement import Announcement
from learner.coordination.publisher import Publisher
from sluice_client.errors import Unavailable
from sluice_client.wire import chunks
from sluice_client.wire.state import Grant, LearnerState
from sluice_client.wire.tables import POLICY
from sluice_core.monitoring.stopwatch import Stopwatch
from tests.support.server_states import server_state

PATIENCE_SECONDS = 60


class Server:
    """Stands in for a connection and its insert stream, and keeps what is written."""

    address = "server:8008"

    def __init__(self):
        self.written = []  # A policy's bytes, or a learner state.
        self.is_up = True
        self.was_written_to = threading.Event()
        self.may_confirm = threading.Event()
        self.may_confirm.set()

    def open_inserts(self):
        return self

    def send(self, request):
        if self.is_up:
            [value] = chunks.read_bytes(request.chunks[0])
            if request.items[0].table != POLICY:
                value = msgspec.json.decode(value, type=LearnerState)
            self.written.append(value)
            self.was_written_to.set()

    def wait(self, timeout_seconds):
        if not self.is_up:
            raise Unavailable("The server is down.")
        return self.may_confirm.wait(PATIENCE_SECONDS)

    def close(self):
        pass

    def versions(self):
        """What was written, with each state as the version of the policy that it names."""
        return [item if isinstance(item, bytes) else item.policy_version for item in self.written]


class Shards:
    def __init__(self, *connections):
        self.connections = list(connections)

    def each(self, call, among):
        return {connection: call(connection) for connection in among}


def publisher_to(*servers):
    """A publisher whose n-th server is serving, and has the writer n."""
    announcement = Announcement(learner_id=1, max_steps=100)
    publisher = Publisher(Shards(*servers), announcement, Stopwatch("waiting"), threading.Event())
    states = {server: server_state({writer: 0}) for writer, server in enumerate(servers)}
    publisher.set_servers(states, newly_serving=servers)
    return publisher


def announce(publisher, version, **changes):
    policy = chunks.bytes_request(POLICY, b"policy %d" % version)
    publisher.announcement = dataclasses.replace(
        publisher.announcement, policy=policy, policy_version=version, **changes
    )


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def publisher(server):
    with publisher_to(server) as publisher:
        yield publisher


def test_a_running_learner_publishes_nothing_until_it_has_a_policy(publisher, server):
    assert publisher.publish()
    assert server.written == []


def test_a_policy_is_sent_once_and_before_any_state_that_names_it(publisher, server):
    announce(publisher, 0)
    assert not publisher.policy_is_published
    publisher.publish()
    publisher.publish()
    assert publisher.policy_is_published
    assert server.versions() == [b"policy 0", 0, 0]


def test_each_state_differs_from_the_last_so_that_the_learner_is_seen_to_live(publisher, server):
    announce(publisher, 0)
    publisher.publish()
    publisher.publish()
    assert [state.beat for state in server.written[1:]] == [1, 2]


def test_a_slow_heartbeat_never_puts_an_older_policy_or_grant_over_a_newer_one(publisher, server):
    announce(publisher, 0, grants={0: Grant(0, steps=10)})
    server.may_confirm.clear()
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        threads.submit(publisher.publish)
        assert server.was_written_to.wait(PATIENCE_SECONDS)
        server.was_written_to.clear()
        announce(publisher, 1, grants={0: Grant(0, steps=20)})
        threads.submit(publisher.publish)
        server.was_written_to.wait(0.2)  # A chance for a write to overtake the first.
        server.may_confirm.set()
    assert server.versions() == [b"policy 0", 0, b"policy 1", 1]
    states = [item for item in server.written if isinstance(item, LearnerState)]
    assert [state.grants[0].steps for state in states] == [10, 20]


def test_a_server_that_restarted_is_sent_the_policy_again(publisher, server):
    announce(publisher, 0)
    publisher.publish()
    publisher.set_servers({server: server_state(server_id=2)}, newly_serving=[server])
    assert not publisher.policy_is_published
    publisher.publish()
    assert server.versions() == [b"policy 0", 0, b"policy 0", 0]


def test_after_a_write_that_failed_the_policy_is_sent_again(publisher, server):
    announce(publisher, 0)
    publisher.publish()
    server.is_up = False
    assert not publisher.publish()
    server.is_up = True
    assert publisher.publish()
    assert server.versions() == [b"policy 0", 0, b"policy 0", 0]


def test_each_shard_is_sent_only_its_own_actors_grants():
    servers = [Server(), Server()]
    with publisher_to(*servers) as publisher:
        announce(publisher, 0, grants={0: Grant(0, steps=10), 1: Grant(1, steps=20)})
        publisher.publish()
    assert [list(server.written[-1].grants) for server in servers] == [[0], [1]]


def test_a_shard_that_was_not_serving_is_told_only_of_the_runs_end():
    serving = Server()
    absent = Server()
    with publisher_to(serving, absent) as publisher:
        publisher.set_servers({serving: server_state()}, newly_serving=[])
        announce(publisher, 0)
        publisher.publish()
        assert absent.written == []
        announce(publisher, 0, status="done")
        publisher.publish()
    assert absent.written[-1].status == "done"
