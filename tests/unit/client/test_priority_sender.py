"""Updates of priorities: their rule, their bytes, and their delivery to a stand-in for a server."""

import contextlib
import statistics
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sluice_client.reading.priority_sender import PrioritySender, mean_by_block

from sluice_client.errors import DataError, Unavailable
from sluice_client.wire import chunks, priorities
from sluice_client.wire.tables import TRAINING_TABLE, tables_of

PATIENCE_SECONDS = 30


class RecordingServer:
    """Stands in for `Shards`, its connection and its insert stream, and keeps each update."""

    address = "a stand-in"
    buffer_tables = tables_of(TRAINING_TABLE)

    def __init__(self, outages=0):
        self.updates = []
        self._unconfirmed = []
        self.called = threading.Event()
        self.may_answer = threading.Event()
        self._outages = outages

    def each(self, call):
        self.called.set()
        assert self.may_answer.wait(PATIENCE_SECONDS)
        if self._outages:
            self._outages -= 1
            raise Unavailable("The server is down.")
        call(self)

    def open_inserts(self):
        return contextlib.nullcontext(self)

    def send(self, request):
        (update,) = chunks.read_bytes(request.chunks[0])
        self._unconfirmed.append(priorities.decode(update))

    def wait(self, timeout_seconds):
        # Closing a real stream cancels what nobody has waited for.
        self.updates += self._unconfirmed
        self._unconfirmed = []
        return True


@settings(max_examples=40)
@given(pairs=st.lists(st.tuples(st.integers(-2, 2), st.floats(0, 1e6)), min_size=1))
def test_a_block_gets_the_mean_of_its_windows_priorities(pairs):
    keys, values = zip(*pairs, strict=True)
    expected = {key: statistics.fmean(v for k, v in pairs if k == key) for key in keys}
    assert mean_by_block(keys, values) == pytest.approx(expected)


def test_keys_and_priorities_may_have_any_shape_that_they_share():
    assert mean_by_block([[1, 2], [1, 1]], [[1, 5], [2, 6]]) == {1: 3, 2: 5}
    with pytest.raises(DataError, match=r"\(2,\) keys for \(2, 1\) priorities"):
        mean_by_block([1, 2], [[1], [1]])


@pytest.mark.parametrize("bad", [-1e-9, np.nan, np.inf, 1e31])
def test_one_bad_priority_is_refused_even_if_the_mean_would_do(bad):
    with pytest.raises(DataError, match="a priority must be a number from 0"):
        mean_by_block([1, 1], [5.0, bad])
    with pytest.raises(DataError, match="a priority must be a number from 0"):
        priorities.decode(priorities.encode(np.array([1]), np.array([bad])))


def test_a_key_that_is_negative_as_an_int64_arrives_as_reverbs_unsigned_key():
    update = priorities.encode(np.array([-1, 3]), np.array([0.0, 2.5]))
    assert priorities.is_update(update)
    assert priorities.decode(update) == {2**64 - 1: 0.0, 3: 2.5}


def test_an_incomplete_update_is_refused():
    update = priorities.encode(np.array([1]), np.array([1.0]))
    with pytest.raises(DataError, match="cut short"):
        priorities.decode(update[:-1])


def test_updates_that_wait_for_a_slow_server_are_merged_and_the_newest_priority_wins():
    server = RecordingServer()
    with PrioritySender(server) as sender:
        sender.send([1], [1.0])
        assert server.called.wait(PATIENCE_SECONDS)
        sender.send([1, 2], [2.0, 2.0])
        sender.send([2, 3], [3.0, 3.0])
        server.may_answer.set()
    assert server.updates == [{1: 1.0}, {1: 2.0, 2: 3.0, 3: 3.0}]


def test_an_update_for_a_server_that_is_down_is_dropped_and_the_next_is_delivered():
    server = RecordingServer(outages=1)
    with PrioritySender(server) as sender:
        sender.send([1], [1.0])
        assert server.called.wait(PATIENCE_SECONDS)
        sender.send([2], [2.0])
        server.may_answer.set()
    assert server.updates == [{2: 2.0}]


def test_more_priorities_than_an_update_may_have_go_in_several(monkeypatch):
    monkeypatch.setattr(priorities, "MOST_ENTRIES", 2)
    server = RecordingServer()
    server.may_answer.set()
    with PrioritySender(server) as sender:
        sender.send([1, 2, 3], [1.0, 2.0, 3.0])
    assert server.updates == [{1: 1.0, 2: 2.0}, {3: 3.0}]
