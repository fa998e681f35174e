"""The read-once fetcher, with plain functions in place of the calls to a server."""

import collections
import contextlib
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import Unavailable
from sluice_client.reading import read_once_fetcher
from sluice_client.reading.read_once_fetcher import ReadOnceFetcher

PATIENCE_SECONDS = 30


@pytest.fixture(autouse=True)
def _poll_often(monkeypatch):
    monkeypatch.setattr(read_once_fetcher, "_POLL_SECONDS", 0.001)


class ReadOnceTable:
    """A queue of numbered blocks. As in Reverb, a request blocks until it has all that it wants."""

    def __init__(self):
        self.blocks = collections.deque()
        self.requests = []
        self.stolen = []
        self.to_steal = 0  # Another reader takes this many just before the next request.
        self.request_thread = None
        self._added = 0
        self._closed = False
        self._changed = threading.Condition()

    def add(self, count):
        with self._changed:
            self.blocks.extend(range(self._added, self._added + count))
            self._added += count
            self._changed.notify_all()

    def close(self):
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def size(self):
        if self._closed:
            raise Unavailable("closed")
        return len(self.blocks)

    def request(self, count):
        self.request_thread = threading.current_thread()
        self.requests.append(count)
        with self._changed:
            for _ in range(min(self.to_steal, len(self.blocks))):
                self.stolen.append(self.blocks.popleft())
            self.to_steal = 0
        for _ in range(count):
            with self._changed:
                self._changed.wait_for(lambda: self.blocks or self._closed)
                if self._closed:
                    raise Unavailable("closed")
                block = self.blocks.popleft()
            yield block

    def await_request_end(self):
        self.request_thread.join(PATIENCE_SECONDS)
        assert not self.request_thread.is_alive()


@pytest.fixture
def table():
    with contextlib.closing(ReadOnceTable()) as table:
        yield table


def patient_fetcher(table):
    return ReadOnceFetcher("a queue", table.size, table.request, PATIENCE_SECONDS)


def impatient_fetcher(table):
    return ReadOnceFetcher("a queue", table.size, table.request, silence_seconds=0)


def test_an_empty_table_is_not_asked_for_blocks(table):
    assert patient_fetcher(table).take() == []
    assert table.requests == []


def test_it_asks_for_no_more_than_the_table_holds_or_the_caller_wants(table):
    fetcher = patient_fetcher(table)
    table.add(5)
    assert fetcher.take(3) == [0, 1, 2]
    assert fetcher.take(3) == [3, 4]
    assert table.requests == [3, 2]


def test_it_returns_when_another_reader_wins_and_keeps_the_blocks_that_come_later(table):
    fetcher = impatient_fetcher(table)
    table.add(2)
    table.to_steal = 2
    assert fetcher.take() == []

    table.add(2)
    table.await_request_end()

    assert fetcher.take() == [2, 3]
    assert table.requests == [2]


def test_a_slow_request_is_awaited_while_the_table_still_holds_blocks():
    size_checks = threading.Semaphore(0)

    def size():
        size_checks.release()
        return 1

    def request(count):
        for _ in range(5):
            assert size_checks.acquire(timeout=PATIENCE_SECONDS)
        yield "slow"

    fetcher = ReadOnceFetcher("a queue", size, request, silence_seconds=0)
    assert fetcher.take() == ["slow"]


def test_no_second_request_is_made_while_one_is_open():
    sizes = iter([1, 0, 1, 0])
    requests = []
    finished = threading.Event()

    def request(count):
        requests.append(count)
        finished.wait(PATIENCE_SECONDS)
        return []

    fetcher = ReadOnceFetcher("a queue", lambda: next(sizes), request, silence_seconds=0)
    assert fetcher.take() == fetcher.take() == []
    finished.set()
    assert requests == [1]


@settings(max_examples=30)
@given(
    rounds=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3), st.integers(1, 6)), max_size=6)
)
def test_no_block_is_lost_or_doubled_whatever_another_reader_takes(rounds):
    with contextlib.closing(ReadOnceTable()) as table:
        fetcher = impatient_fetcher(table)
        taken = []
        for added, stolen, most in rounds:
            table.add(added)
            table.to_steal = stolen
            taken += fetcher.take(most)
        # These are enough to end a request that is still open.
        table.add(10)
        table.to_steal = 0
        total = sum(added for added, _, _ in rounds) + 10
        while table.blocks:
            taken += fetcher.take()
        table.await_request_end()
        taken += fetcher.take()

    assert sorted(taken + table.stolen) == list(range(total))
    assert taken == sorted(taken)


def test_blocks_that_arrived_before_a_request_failed_are_handed_over():
    def request(count):
        yield "first"
        raise Unavailable("The server has died.")

    assert ReadOnceFetcher("a queue", lambda: 2, request).take() == ["first"]


def test_a_request_that_failed_with_nothing_is_made_again(table):
    failures = [Unavailable("The server is restarting.")]

    def request(count):
        if failures:
            raise failures.pop()
        return table.request(count)

    table.add(2)
    assert ReadOnceFetcher("a queue", table.size, request).take() == [0, 1]


def test_closing_the_connection_ends_the_open_request_and_fails_the_next_take(table):
    fetcher = impatient_fetcher(table)
    table.add(1)
    table.to_steal = 1
    assert fetcher.take() == []

    table.close()

    table.await_request_end()
    with pytest.raises(Unavailable, match="closed"):
        fetcher.take()
