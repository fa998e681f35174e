"""The read-once fetcher, with plain functions in place of the calls to a server."""

import collections
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import SluiceError, Unavailable
from sluice_client.network import read_once_fetcher
from sluice_client.network.connection import Connection
from sluice_client.network.read_once_fetcher import ReadOnceFetcher, TableStatus

PATIENCE_SECONDS = 30


@pytest.fixture(autouse=True)
def _poll_often(monkeypatch):
    monkeypatch.setattr(read_once_fetcher, "_POLL_SECONDS", 0.001)


class ReadOnceTable:
    """A queue of numbered blocks, which leave it at once and arrive when `link_is_open`."""

    def __init__(self, count=0):
        self.blocks = collections.deque(range(count))
        self.requests = []
        self.stolen = []
        self.to_steal = 0  # Another reader takes this many just before the next request.
        self.start_id = b"first"
        self.link_is_open = threading.Event()
        self.link_is_open.set()

    def status(self):
        return TableStatus(len(self.blocks), self.start_id)

    def request(self, count):
        self.requests.append(count)
        self.stolen += self._pop(self.to_steal)
        self.to_steal = 0
        under_way = self._pop(count)
        assert self.link_is_open.wait(PATIENCE_SECONDS)
        return under_way

    def _pop(self, most):
        return [self.blocks.popleft() for _ in range(min(most, len(self.blocks)))]


def fetcher_of(table, silence_seconds=PATIENCE_SECONDS):
    return ReadOnceFetcher("a queue", table.status, table.request, silence_seconds)


def overdue_fetcher(table):
    """A fetcher whose request for all of the table is held up."""
    table.link_is_open.clear()
    fetcher = fetcher_of(table, silence_seconds=0.01)
    with pytest.raises(Unavailable, match="overdue"):
        fetcher.take()
    return fetcher


def failing_fetcher(table, errors):
    def request(count):
        if errors:
            raise errors.pop()
        return table.request(count)

    return ReadOnceFetcher("a queue", table.status, request)


def test_an_empty_table_is_not_asked_for_blocks():
    table = ReadOnceTable()
    assert fetcher_of(table).take() == []
    assert table.requests == []


def test_it_asks_for_no_more_than_the_table_holds_or_the_caller_wants():
    table = ReadOnceTable(5)
    fetcher = fetcher_of(table)
    assert fetcher.take(3) == [0, 1, 2]
    assert fetcher.take(3) == [3, 4]
    assert table.requests == [3, 2]


def test_a_table_is_not_empty_while_blocks_are_on_their_way_and_they_come_in_later_calls():
    table = ReadOnceTable(3)
    fetcher = overdue_fetcher(table)
    with pytest.raises(Unavailable, match="overdue"):
        fetcher.take()

    table.link_is_open.set()
    fetcher._request.join(PATIENCE_SECONDS)

    assert [fetcher.take(2) for _ in range(3)] == [[0, 1], [2], []]
    assert table.requests == [3]


def test_a_silent_request_to_a_server_that_has_since_restarted_is_given_up():
    table = ReadOnceTable(3)
    fetcher = overdue_fetcher(table)
    table.start_id = b"second"
    table.blocks.clear()
    assert fetcher.take() == []
    table.link_is_open.set()


@settings(max_examples=30)
@given(
    size=st.integers(0, 20),
    rounds=st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6)), max_size=6),
)
def test_no_block_is_lost_or_doubled_whatever_another_reader_takes(size, rounds):
    table = ReadOnceTable(size)
    fetcher = fetcher_of(table)
    taken = []
    for stolen, most in [*rounds, (0, 20)]:
        table.to_steal = stolen
        blocks = fetcher.take(most)
        assert blocks or not table.blocks
        taken += blocks
    assert sorted(taken + table.stolen) == list(range(size))
    assert taken == sorted(taken)


def test_blocks_that_arrived_before_a_request_failed_are_handed_over():
    def request(count):
        yield "first"
        raise Unavailable("The server has died.")

    assert ReadOnceFetcher("a queue", ReadOnceTable(2).status, request).take() == ["first"]


def test_a_request_that_failed_with_nothing_is_made_again():
    assert failing_fetcher(ReadOnceTable(2), [Unavailable("A glitch.")]).take() == [0, 1]


@pytest.mark.parametrize(("start_id", "warnings"), [(b"first", 1), (b"second", 0)])
def test_a_broken_request_is_reported_once_unless_its_server_restarted(caplog, start_id, warnings):
    table = ReadOnceTable(3)

    def request(count):
        yield table.request(count)[0]
        table.start_id = start_id
        raise Unavailable("The connection broke.")

    fetcher = ReadOnceFetcher("a queue", table.status, request)
    assert fetcher.take() == [0]
    assert not fetcher.is_idle
    assert fetcher.take() == fetcher.take() == []
    assert fetcher.is_idle
    assert caplog.text.count("broke during a request for 2 blocks") == warnings


@pytest.mark.parametrize("errors", [[Unavailable("No.")] * 3, [SluiceError("No.")]])
def test_a_refusal_or_repeated_failures_reach_the_caller_who_can_go_on(errors):
    fetcher = failing_fetcher(ReadOnceTable(2), errors.copy())
    with pytest.raises(type(errors[0]), match="No"):
        fetcher.take()
    assert fetcher.take() == [0, 1]


def test_a_connection_keeps_its_fetcher_and_so_the_blocks_that_come_late(port):
    with Connection(f"127.0.0.1:{port}") as connection:
        assert connection.fetcher("a") is connection.fetcher("a") is not connection.fetcher("b")
