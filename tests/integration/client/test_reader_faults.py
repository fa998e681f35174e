"""A stream gives each step once, whatever time-outs, interrupts and restarts it meets."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import os
import signal
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import Phase, settings, stateful
from hypothesis import strategies as st

from replay_server.backend.listener import reserved_port
from sluice import BlockObserver, SequenceStream, SluiceError
from tests.support import processes
from tests.support.interrupts import signalled
from tests.support.servers import server_in_this_process

Step = collections.namedtuple("Step", ["step_type", "number"])
SPEC = Step(tf.TensorSpec((), tf.int32), tf.TensorSpec((), tf.int64))
BATCH_SIZE = 3
TIMEOUT_SECONDS = 0.1


def serve(block_length=4, **options):
    """Its `normalization_table` is read once, and keeps its unread steps when the server stops."""
    replay = {"feed_normalization_table": True, "capacity_steps": 10_000}
    return server_in_this_process({"replay": replay | {"block_length": block_length}}, **options)


def deliver(observer, numbers):
    for number in numbers:
        observer(Step(np.int32(1), np.int64(number)))
    observer.flush()


def write(address, numbers):
    with BlockObserver(address) as observer:
        deliver(observer, numbers)


def open_stream(address, table="normalization_table", timeout_seconds=TIMEOUT_SECONDS):
    def attempt():
        with contextlib.suppress(TimeoutError):  # A busy machine may be slow to answer.
            return SequenceStream(
                address,
                table=table,
                sequence_length=1,
                batch_size=BATCH_SIZE,
                data_spec=SPEC,
                timeout_seconds=timeout_seconds,
            )

    return processes.until(attempt, "a stream")


class NumPyLoop:
    """Reads a stream through one iterator, and remembers the numbers of the steps that it got."""

    time_out = TimeoutError

    def __init__(self, stream):
        self.stream = stream
        self.numbers = []
        self.batches = self.iterate()

    def iterate(self, **options):
        return self.stream.as_numpy(**options)

    @staticmethod
    def numbers_of(batch):
        return batch["number"].ravel().tolist()

    def read(self):
        """Takes a batch. Returns False if that timed out."""
        try:
            numbers = self.numbers_of(next(self.batches))
        except self.time_out as error:
            assert "Gave up waiting" in str(error)
            return False
        assert len(numbers) == BATCH_SIZE
        self.numbers += numbers
        return True

    def read_the_rest(self):
        """Empties a read-once table. Returns False if that timed out."""
        with contextlib.suppress(self.time_out):
            for batch in self.iterate(until_empty=True):
                self.numbers += self.numbers_of(batch)
            return True
        return False


class DatasetLoop(NumPyLoop):
    """The same, through `as_dataset`."""

    time_out = tf.errors.OpError

    def iterate(self, **options):
        return iter(self.stream.as_dataset(**options))

    @staticmethod
    def numbers_of(batch):
        return batch.number.numpy().ravel().tolist()


LOOPS = [NumPyLoop, DatasetLoop]
TABLES = ["training_table", "normalization_table"]


@pytest.mark.parametrize("loop_type", LOOPS)
@pytest.mark.parametrize("steps_at_a_time", [BATCH_SIZE, 1000], ids=["fetching", "held"])
def test_an_interrupt_at_any_point_of_a_read_loses_and_doubles_nothing(loop_type, steps_at_a_time):
    with (
        serve() as server,
        BlockObserver(server.address) as observer,
        open_stream(server.address, timeout_seconds=60) as stream,
    ):
        loop = loop_type(stream)
        deliver(observer, range(steps_at_a_time))
        written = steps_at_a_time
        assert loop.read()
        for point in itertools.count():
            if len(loop.numbers) + BATCH_SIZE > written:
                deliver(observer, range(written, written + steps_at_a_time))
                written += steps_at_a_time
            if not signalled(loop.read, point):
                break
            assert loop.read()
        assert loop.read_the_rest()
    assert point > 10
    assert sorted(loop.numbers) == list(range(written))


def test_an_interrupt_at_any_point_of_next_rollout_keeps_the_steps_for_the_next_call():
    with (
        serve() as server,
        BlockObserver(server.address) as observer,
        open_stream(server.address, timeout_seconds=60) as stream,
    ):
        batches = iter(stream.as_rollout_dataset())
        next_rollout = functools.partial(stream.next_rollout, num_samples=1)
        for point in itertools.count():
            numbers = list(range(point * BATCH_SIZE, (point + 1) * BATCH_SIZE))
            deliver(observer, numbers)
            was_interrupted = signalled(next_rollout, point)
            if was_interrupted:
                next_rollout()
            batch, _ = next(batches)
            assert sorted(DatasetLoop.numbers_of(batch)) == numbers
            if not was_interrupted:
                break
    assert point > 10


@pytest.fixture
def ctrl_c_soon():
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1])
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGUSR1, previous_handler)


@pytest.mark.parametrize("table", TABLES)
def test_ctrl_c_ends_a_datasets_wait_and_the_same_iterator_goes_on(table, ctrl_c_soon):
    with serve() as server, open_stream(server.address, table, timeout_seconds=20) as stream:
        loop = DatasetLoop(stream)
        with pytest.raises(KeyboardInterrupt):
            ctrl_c_soon()
            loop.read()
        write(server.address, range(BATCH_SIZE))
        assert loop.read()
    assert set(loop.numbers) <= set(range(BATCH_SIZE))


def test_a_real_signal_in_a_read_once_datasets_loop_arrives_as_what_its_handler_raised():
    def interrupt(_, frame):
        if frame.f_globals is not globals():  # This test's own lines keep the count.
            raise KeyboardInterrupt

    step_count = 3000 * BATCH_SIZE
    with serve() as server, open_stream(server.address, timeout_seconds=20) as stream:
        write(server.address, range(step_count))
        batches = iter(stream.as_dataset())
        taken = []
        interrupt_count = 0
        previous_handler = signal.signal(signal.SIGALRM, interrupt)
        try:
            for attempt in range(2000):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 1e-6 * (1 + attempt % 100))
                    for batch in batches:
                        taken.append(batch)
                        break
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    interrupt_count += 1
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous_handler)
        taken += stream.as_dataset(until_empty=True)
    numbers = [number for batch in taken for number in DatasetLoop.numbers_of(batch)]
    assert interrupt_count > 0
    assert sorted(numbers) == list(range(step_count))


@pytest.mark.parametrize("table", TABLES)
def test_threads_that_share_a_datasets_iterator_all_time_out_and_go_on(table):
    with (
        serve() as server,
        open_stream(server.address, table) as stream,
        concurrent.futures.ThreadPoolExecutor(3) as threads,
    ):
        loop = DatasetLoop(stream)
        assert not any(threads.map(lambda _: loop.read(), range(6)))
        write(server.address, range(BATCH_SIZE))
        processes.until(loop.read, "a batch", timeout_seconds=30)


def test_get_next_and_its_optional_go_on_after_a_time_out_and_know_the_end():
    with serve() as server, open_stream(server.address, timeout_seconds=1) as stream:
        batches = iter(stream.as_dataset())
        with pytest.raises(tf.errors.UnknownError, match="Gave up waiting"):
            batches.get_next()
        write(server.address, range(2 * BATCH_SIZE))
        both = [batches.get_next(), batches.get_next_as_optional().get_value()]
        rest = iter(stream.as_dataset(until_empty=True))
        assert not rest.get_next_as_optional().has_value()
        with pytest.raises(tf.errors.OutOfRangeError):
            rest.get_next()
    numbers = [number for batch in both for number in DatasetLoop.numbers_of(batch)]
    assert sorted(numbers) == list(range(2 * BATCH_SIZE))


def test_a_rollouts_first_steps_outlast_a_restart_with_another_block_length(port, run_dir):
    with serve(port=port, run_dir=run_dir) as server:
        stream = open_stream(server.address, timeout_seconds=60)
        write(server.address, range(5))
        with pytest.raises(SluiceError, match="has 5 sequences"):
            stream.next_rollout(num_samples=3)
    with serve(block_length=7, port=port, run_dir=run_dir), stream:
        write(server.address, range(5, 9))
        stream.next_rollout(num_samples=3)
        batches = [batch for batch, _ in stream.as_rollout_dataset().take(3)]
    numbers = [number for batch in batches for number in DatasetLoop.numbers_of(batch)]
    assert sorted(numbers) == list(range(9))


@pytest.mark.parametrize("loop_type", LOOPS)
@pytest.mark.parametrize("table", TABLES)
def test_an_iterator_that_timed_out_goes_on_when_steps_come(loop_type, table):
    with serve() as server, open_stream(server.address, table) as stream:
        loop = loop_type(stream)
        assert not loop.read()
        write(server.address, range(BATCH_SIZE))
        processes.until(loop.read, "a batch", timeout_seconds=30)
    assert set(loop.numbers) <= set(range(BATCH_SIZE))


class Faults(stateful.RuleBasedStateMachine):
    """A script that catches time-outs and interrupts, while its server stops and starts.

    It reads both tables: `once` must get each step once, and `sampled` only steps that exist.
    """

    def __init__(self, loop_type):
        super().__init__()
        self.resources = contextlib.ExitStack()
        self.port = self.resources.enter_context(reserved_port())
        self.run_dir = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.address = f"127.0.0.1:{self.port}"
        self.server = serve(port=self.port, run_dir=self.run_dir)
        self.written = 0
        self.once = loop_type(self.resources.enter_context(open_stream(self.address)))
        sampled_stream = self.resources.enter_context(open_stream(self.address, "training_table"))
        self.sampled = loop_type(sampled_stream)

    @stateful.initialize(count=st.integers(4, 20))
    def write_first_steps(self, count):
        self.write(count)

    @stateful.precondition(lambda self: self.server is not None)
    @stateful.rule(count=st.integers(1, 20))
    def write(self, count):
        write(self.address, range(self.written, self.written + count))
        self.written += count

    @stateful.rule()
    def read(self):
        self.once.read()
        self.sampled.read()

    @stateful.rule(points=st.lists(st.integers(0, 80), min_size=1, max_size=4))
    def read_with_interrupts(self, points):
        for point in points:
            signalled(self.once.read, point)
            signalled(self.sampled.read, point)

    @stateful.rule()
    def read_until_a_time_out(self):
        while self.once.read():
            self.check_what_was_read()

    @stateful.rule()
    def drop_the_iterator(self):
        self.once.batches = self.once.iterate()

    @stateful.rule(block_length=st.sampled_from([4, 7]))
    def stop_or_start_server(self, block_length):
        if self.server is None:
            self.server = serve(block_length, port=self.port, run_dir=self.run_dir)
        else:
            self.server.close()
            self.server = None

    @stateful.invariant()
    def check_what_was_read(self):
        assert len(set(self.once.numbers)) == len(self.once.numbers)
        assert {*self.once.numbers, *self.sampled.numbers} <= set(range(self.written))

    def teardown(self):
        server = self.server or serve(port=self.port, run_dir=self.run_dir)
        with self.resources, server:
            self.server = server
            self.write(BATCH_SIZE)
            for loop in (self.once, self.sampled):
                processes.until(loop.read, "the same iterator to go on", timeout_seconds=30)
            processes.until(self.once.read_the_rest, "an empty table", timeout_seconds=30)
        assert sorted(self.once.numbers) == list(range(self.written))


@pytest.mark.parametrize("loop_type", LOOPS)
def test_each_step_is_read_once_through_time_outs_interrupts_and_restarts(loop_type):
    budget = settings(max_examples=4, stateful_step_count=20, phases=[Phase.generate])
    stateful.run_state_machine_as_test(lambda: Faults(loop_type), settings=budget)
