import collections

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from sluice_client.writing.resend_queue import ResendQueue


def queue_of(count, server_id=1):
    """A queue that knows its server, and holds the messages b"1", b"2" and so on."""
    queue = ResendQueue()
    queue.rewind_if_restarted(server_id)
    for sequence in range(1, count + 1):
        queue.put(sequence, b"%d" % sequence)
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
    for sequence in range(1, 257):
        assert not queue.is_full
        queue.put(sequence, mebibyte)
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

    def receive(self, sequence):
        if sequence > self.ingested:
            self.messages.append(sequence)

    def restart(self):
        self.id += 1
        del self.messages[self.saved_count :]

    @property
    def ingested(self):
        return max(self.messages, default=0)

    @property
    def durable(self):
        return max(self.messages[: self.saved_count], default=0)


class Delivery(RuleBasedStateMachine):
    """Drives a queue as the outbox does, over a network and a server that fail at any moment."""

    def __init__(self):
        super().__init__()
        self.queue = ResendQueue()
        self.server = ModelServer()
        self.written = 0
        self.stream = None  # The messages on their way, or None if the writer has no stream.
        self.live_streams = []  # Those that still reach the server, even if the writer left them.
        self.poll()

    @rule(count=st.integers(1, 3))
    def write(self, count):
        for _ in range(count):
            self.written += 1
            self.queue.put(self.written, b"%d" % self.written)
        self.send(count - 1)

    @rule(most=st.integers(1, 4))
    def send(self, most):
        if self.stream is not None:
            self.stream.extend(send(self.queue, most))

    @rule(which=st.integers(0, 3), most=st.integers(1, 4))
    def arrive(self, which, most):
        if self.live_streams:
            stream = self.live_streams[-1 - which % len(self.live_streams)]
            for _ in range(min(most, len(stream))):
                self.server.receive(stream.popleft())

    @rule()
    def save(self):
        self.server.saved_count = len(self.server.messages)

    @rule()
    def restart_unnoticed(self):
        self.server.restart()
        self.live_streams = []

    @rule(is_rest_lost=st.booleans())
    def time_out(self, is_rest_lost):
        if self.stream is not None and is_rest_lost:
            self.stream.clear()
        self.stream = None
        self.queue.rewind()

    @rule()
    def poll_while_restoring(self):
        self.restart_unnoticed()
        if self.queue.rewind_if_restarted(None):
            self.stream = None

    @rule(restarts_before_the_stream_opens=st.booleans())
    def poll(self, restarts_before_the_stream_opens=False):
        if self.queue.rewind_if_restarted(self.server.id):
            self.stream = None
        self.queue.acknowledge(ingested=self.server.ingested, durable=self.server.durable)
        if restarts_before_the_stream_opens:
            self.restart_unnoticed()
        if self.stream is None:
            self.stream = collections.deque()
            self.live_streams.append(self.stream)

    @invariant()
    def the_server_has_no_gap_and_no_duplicate(self):
        assert self.server.messages == list(range(1, len(self.server.messages) + 1))

    @invariant()
    def exactly_the_messages_not_known_to_be_durable_are_kept(self):
        assert self.queue.durable <= self.server.durable
        assert self.queue.kept_count == self.written - self.queue.durable

    def teardown(self):
        """Once the faults stop, one round delivers everything."""
        self.poll()
        self.send(self.written)
        self.arrive(which=0, most=len(self.stream))
        self.save()
        self.poll()
        assert self.server.messages == list(range(1, self.written + 1))
        assert self.queue.kept_count == 0


TestEveryMessageArrivesOnceAndInOrder = Delivery.TestCase
TestEveryMessageArrivesOnceAndInOrder.settings = settings(max_examples=60, stateful_step_count=40)
