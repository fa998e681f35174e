"""`Weights` against a real server, with no faults but those of its callers."""

import concurrent.futures
import contextlib
import multiprocessing
import threading

import numpy as np
import pytest

from sluice_client import Weights
from tests.support.interrupts import interrupted
from tests.support.server_command import PATIENCE_SECONDS, Server

SEVERAL_PIECES = 800_000  # Values of four bytes, which travel a mebibyte at a time.


@pytest.fixture(scope="module")
def address():
    with Server() as server:
        yield server.address


@pytest.fixture
def connect(address, request):
    """Makes clients of weights that no other test has."""
    with contextlib.ExitStack() as clients:
        own_name = request.node.name[:50]
        yield lambda suffix="": clients.enter_context(Weights(address, name=own_name + suffix))


def test_another_client_gets_the_latest_nest_as_writable_arrays(connect):
    learner, actor = connect(), connect()
    assert actor.latest() is None
    kernel = np.arange(SEVERAL_PIECES, dtype=np.float32)

    assert learner.publish({"old": 1}) == 1
    assert learner.publish({"layers": [(kernel, None)], "step": 7}) == 2

    version, nest = actor.latest()
    assert version == 2 and list(nest) == ["layers", "step"]
    [(fetched, nothing)] = nest["layers"]
    assert np.array_equal(fetched, kernel) and fetched.flags.writeable and nothing is None
    assert isinstance(nest["step"], np.ndarray) and nest["step"].shape == () and nest["step"] == 7


def test_the_latest_version_outlasts_a_crash(run_dir):
    with Server(run_dir) as server, Weights(server.address) as client:
        assert [client.publish(10), client.publish(20)] == [1, 2]
        server.kill()
        server.start()
        assert client.latest(newer_than=2) is None
        assert client.latest(newer_than=1) == (2, 20)


def test_latest_waits_for_a_new_version(connect):
    learner, actor = connect(), connect()
    learner.publish(1)
    threading.Timer(0.1, learner.publish, [2]).start()
    assert actor.latest(newer_than=1, timeout_seconds=PATIENCE_SECONDS) == (2, 2)


def test_more_names_than_the_server_keeps_in_memory_are_all_served_at_once(connect):
    clients = [connect(f"-{number}") for number in range(24)]
    for number, client in enumerate(clients):
        assert client.publish(number) == 1
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
        found = list(pool.map(Weights.latest, clients))
    assert found == [(1, number) for number in range(len(clients))]


def test_threads_get_a_version_each_and_never_fetch_a_mixture(connect):
    shared = connect()

    def publish_and_fetch(number):
        client = shared if number % 2 else connect()
        version = client.publish(np.full(SEVERAL_PIECES, number, np.int32))
        fetched_version, fetched = client.latest()
        assert fetched_version >= version
        return version, fetched_version, set(np.unique(fetched))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(publish_and_fetch, range(12)))

    numbers = {version: number for number, (version, _, _) in enumerate(results)}
    assert sorted(numbers) == list(range(1, 13))
    assert all(values == {numbers[version]} for _, version, values in results)


def test_a_forked_child_publishes_apart_from_its_parent(connect):
    client = connect()
    client.publish(10)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: client.publish(client.latest()[1] + 1)
    )
    child.start()
    child.join(PATIENCE_SECONDS)

    assert child.exitcode == 0 and client.latest() == (2, 11)
    assert client.publish(12) == 3 and client.latest() == (3, 12)


def test_a_publish_after_ctrl_c_at_any_line_is_the_one_that_stays(connect):
    client = connect()
    lines = 0
    while interrupted(lambda: client.publish(-1), lines):
        version = client.publish(lines)
        assert client.latest() == (version, lines)
        lines += 1
    assert lines > 20


def test_closing_ends_a_wait_in_another_thread(connect):
    client = connect()
    threading.Timer(0.1, client.close).start()
    with pytest.raises(ValueError, match="closed"):
        client.latest(timeout_seconds=None)
    with pytest.raises(ValueError, match="closed"):
        client.publish(1)


def test_the_first_shard_holds_the_weights(address):
    with Server() as second, Weights([address, second.address], name="sharded") as client:
        client.publish(5)
    with Weights(address, name="sharded") as client:
        assert client.latest() == (1, 5)


def test_bad_arguments_are_named(address, connect):
    with pytest.raises(ValueError, match="name must be a name of up to 64"):
        Weights(address, name="a/b")
    with pytest.raises(ValueError, match="newer_than must be a whole number"):
        connect().latest(newer_than=(1, {}))
    with pytest.raises(ValueError, match="timeout_seconds must be 0 or more"):
        connect().latest(timeout_seconds=-1)
