"""The inbox, with a list of items in place of a server."""

import threading

import pytest

from replay_server.ingest.inbox import _MOST_ITEMS_FETCHED_AHEAD, Inbox
from sluice_client.errors import Unavailable
from sluice_client.wire import chunks
from sluice_client.wire.tables import INBOX, TRAINING_TABLE, tables_of


class ListConnection:
    """Gives the inbox's thread some items, and then fails."""

    buffer_tables = tables_of(TRAINING_TABLE)

    def __init__(self, items):
        self.thread = None
        self.has_filled_the_queue = threading.Event()
        self._items = items

    def take(self, table, count):
        self.thread = threading.current_thread()
        for number, item in enumerate(self._items, 1):
            yield chunks.bytes_request(INBOX, item).chunks[0]
            if number == _MOST_ITEMS_FETCHED_AHEAD:
                self.has_filled_the_queue.set()
        raise Unavailable("The connection broke.")


def test_items_come_in_order_and_then_the_failure_that_followed_them():
    items = [b"%d" % number for number in range(100)]
    taken = []
    with Inbox(ListConnection(items)) as inbox, pytest.raises(Unavailable):
        while True:
            for item in inbox.take(timeout_seconds=10):
                taken.append(item)
    assert taken == items


@pytest.mark.parametrize("extra_items", [1, 0], ids=["holding an item", "holding a failure"])
def test_closing_ends_the_thread_even_if_nobody_empties_its_queue(extra_items):
    connection = ListConnection([b"item"] * (_MOST_ITEMS_FETCHED_AHEAD + extra_items))
    with Inbox(connection) as inbox:
        assert connection.has_filled_the_queue.wait(10)
        connection.thread.join(0.2)  # By now it waits for room.
        assert connection.thread.is_alive() and not inbox.ended

    connection.thread.join(10)

    assert inbox.ended and not connection.thread.is_alive()
