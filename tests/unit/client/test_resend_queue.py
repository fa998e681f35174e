import collections
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.writing.resend_queue import ResendQueue


def queue_of(count, server_id=1):
    """A queue that knows its server, and holds the messages b"1", b"2" and so on."""
    queue = ResendQueue()
    queue.rewind_if_restarted(server_id)
    for sequence_number in range(1, count + 1):
        queue.put(sequence_number, b"%d" % sequence_number)
    return queue


def send(queue, most=100):
    sent = []
    while len(sent) < most and (message := queue.next_unsent()) is not None:
        sent.append(int(message))
        queue.mark_sent()
    return sent


def test_a_message_is_sent_once_while_the_same_server_answers():
    queue = queue_of(3)
    assert send(queue) == [1, 2, 3]
    assert not queue.rewind_if_restarted(1)
    assert send(queue) == []


def test_a_message_that_is_ingested_but_not_durable_is_sent_again_to_a_restarted_server():
    queue = queue_of(4)
    send(queue, most=3)
    queue.acknowledge(ingested=3, durable=1)
    assert queue.rewind_if_restarted(2)
    assert send(queue) == [2, 3, 4]
    assert not queue.rewind_if_restarted(2)


def test_a_server_that_is_restoring_always_counts_as_restarted():
    queue = queue_of(2)
    for _ in range(2):
        assert send(queue) == [1, 2]
        assert queue.rewind_if_restarted(None)


def test_a_message_that_turns_out_to_be_durable_after_a_rewind_is_not_sent_again():
    queue = queue_of(3)
    send(queue)
    queue.rewind()
    queue.acknowledge(ingested=2, durable=2)
    assert queue.kept_count == 1
    assert send(queue) == [3]


def test_what_was_ingested_stays_so_when_a_restarted_server_reports_less():
    queue = queue_of(3)
    queue.acknowledge(ingested=3, durable=1)
    queue.acknowledge(ingested=1, durable=1)
    assert queue.ingested == 3


def test_the_queue_is_full_at_eight_unsent_messages():
    assert not queue_of(7).is_full
    queue = queue_of(8)
    assert queue.is_full
    send(queue, most=1)
    assert not queue.is_full


def test_sent_messages_fill_the_queue_at_256_mib_until_they_are_durable():
    queue = ResendQueue()
    mebibyte = bytes(1 << 20)
    for sequence_number in range(1, 257):
        assert not queue.is_full
        queue.put(sequence_number, mebibyte)
        queue.mark_sent()
    queue.acknowledge(ingested=256, durable=0)
    assert queue.is_full
    queue.acknowledge(ingested=256, durable=1)
    assert not queue.is_full


class ModelServer:
    """Drops the numbers that it has had, and loses at a restart what it has not saved."""

    def __init__(self):
        self.id = 1
        self.messages = []
        self.saved_count = 0

    def receive(self, sequence_number):
        if sequence_number > self.ingested:
            self.messages.append(sequence_number)

    def save(self):
        self.saved_count = len(self.messages)

    def restart(self):
        self.id += 1
        del self.messages[self.saved_count :]

    @property
    def ingested(self):
        return max(self.messages, default=0)

    @property
    def durable(self):
        return max(self.messages[: self.saved_count], default=0)


class Delivery:
    """Drives a queue as the sender does, over a network and a server that fail at any moment."""

    def __init__(self, rng):
        self.rng = rng
        self.queue = ResendQueue()
        self.server = ModelServer()
        self.written = 0
        self.stream = None  # The messages on their way, or None if the writer has no stream.
        self.live_streams = []  # Those that still reach the server, even if the writer left them.

    def write(self):
        self.written += 1
        self.queue.put(self.written, b"%d" % self.written)

    def send_some(self):
        if self.stream is not None:
            self.stream.extend(send(self.queue, most=self.rng.randint(1, 4)))

    def let_some_arrive(self):
        busy_streams = [stream for stream in self.live_streams if stream]
        if busy_streams:
            stream = self.rng.choice(busy_streams)
            for _ in range(self.rng.randint(1, len(stream))):
                self.server.receive(stream.popleft())

    def poll(self):
        self._read_state()
        self._open_stream()

    def restart_unnoticed(self):
        self.server.restart()
        self.live_streams = []

    def restart_and_poll_while_restoring(self):
        self.restart_unnoticed()
        if self.queue.rewind_if_restarted(None):
            self.stream = None

    def restart_in_the_middle_of_a_poll(self):
        self._read_state()
        self.restart_unnoticed()
        self._open_stream()

    def time_out_although_the_messages_may_arrive(self):
        self.stream = None
        self.queue.rewind()

    def lose_the_connection(self):
        if self.stream is not None:
            self.stream.clear()
        self.time_out_although_the_messages_may_arrive()

    def finish_without_faults(self):
        self.poll()
        self.stream.extend(send(self.queue, most=self.written))
        while self.stream:
            self.server.receive(self.stream.popleft())
        self.server.save()
        self.poll()

    def _read_state(self):
        if self.queue.rewind_if_restarted(self.server.id):
            self.stream = None
        self.queue.acknowledge(ingested=self.server.ingested, durable=self.server.durable)

    def _open_stream(self):
        if self.stream is None:
            self.stream = collections.deque()
            self.live_streams.append(self.stream)


@settings(max_examples=100)
@given(seed=st.integers(0, 2**32))
def test_whatever_fails_the_server_ends_with_each_message_once_and_in_order(seed):
    # A seeded schedule is long and dense enough for several faults to meet, as a drawn list is not.
    rng = random.Random(seed)
    delivery = Delivery(rng)
    server = delivery.server
    weights = {
        delivery.write: 8,
        delivery.send_some: 8,
        delivery.let_some_arrive: 8,
        delivery.poll: 8,
        server.save: 3,
        delivery.restart_unnoticed: 1,
        delivery.restart_and_poll_while_restoring: 1,
        delivery.restart_in_the_middle_of_a_poll: 1,
        delivery.time_out_although_the_messages_may_arrive: 1,
        delivery.lose_the_connection: 1,
    }
    for event in rng.choices(list(weights), list(weights.values()), k=200):
        event()
        assert server.messages == list(range(1, len(server.messages) + 1))
        assert delivery.queue.durable <= server.durable
        assert delivery.queue.kept_count == delivery.written - delivery.queue.durable

    delivery.finish_without_faults()
    assert server.messages == list(range(1, delivery.written + 1))
    assert delivery.queue.kept_count == 0


def test_a_sent_message_is_under_way_until_the_present_server_has_ingested_it():
    queue = queue_of(4)
    send(queue, most=3)
    queue.acknowledge(ingested=2, durable=0)
    assert queue.bytes_under_way == 1
    queue.rewind_if_restarted(2)
    send(queue)
    assert queue.bytes_under_way == 4
