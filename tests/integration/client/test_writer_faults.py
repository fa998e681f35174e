"""Both observers deliver each step once, whatever time-outs, interrupts and restarts they meet."""

import collections
import contextlib
import functools
import itertools
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings, stateful
from hypothesis import strategies as st

from replay_server.backend.listener import reserved_port
from sluice import BlockObserver, FlushingObserver, ReplayServer, SequenceStream
from sluice_client.network import control
from sluice_client.network.connection import Connection
from tests.support import processes, steps
from tests.support.interrupts import interrupted
from tests.support.servers import server_in_this_process

Step = collections.namedtuple("Step", ["step_type", "number"])
TIMEOUT_SECONDS = 0.1


class Blocks:
    """Writes with a `BlockObserver`, and reads back each pair of successive steps."""

    config = {"replay": {"block_length": 8, "capacity_steps": 10_000}}  # noqa: RUF012
    observer = BlockObserver

    @staticmethod
    def pairs(address):
        with Connection(address) as connection:
            stored_steps = control.read_server(connection).table_steps["training_table"]
        pairs = set()
        with SequenceStream(address, sequence_length=2, batch_size=stored_steps) as stream:
            for batch in itertools.islice(stream.as_numpy(), 100):
                pairs.update(map(tuple, batch["number"].tolist()))
                if len(pairs) + 1 >= stored_steps:
                    break
        assert stored_steps == len(pairs) + 1
        return sorted(pairs)


class Items:
    """Writes with a `FlushingObserver`, and reads back each pair of successive steps."""

    table = {"max_size": 10_000, "sampler": "fifo", "max_times_sampled": 1}  # noqa: RUF012
    config = {"replay": {"tables": {"plain": table}}}  # noqa: RUF012
    observer = functools.partial(FlushingObserver, table_name="plain", sequence_length=2)

    @staticmethod
    def pairs(address):
        return [tuple(item[1][2]) for item in steps.take_items(address, "plain")]


class Script:
    """Gives an observer numbered steps, and remembers which it must have taken."""

    def __init__(self, observer):
        self.observer = observer
        self.given = 0
        self.taken = []

    def step(self):
        number = self.given
        self.given += 1
        with contextlib.suppress(TimeoutError):  # A call that times out has taken its step.
            self.observer(Step(np.int32(1), np.int64(number)))
        self.taken.append(number)

    def flush(self):
        """Returns whether the flush succeeded."""
        with contextlib.suppress(TimeoutError):
            self.observer.flush()
            return True
        return False

    def check(self, pairs):
        """An interrupted call may or may not have taken its step. Any other step is there once."""
        numbers = [pairs[0][0], *[second for _, second in pairs]]
        assert pairs == list(itertools.pairwise(numbers))
        assert numbers == sorted(set(numbers))
        assert set(self.taken) <= set(numbers)


@pytest.mark.parametrize("kind", [Blocks, Items])
def test_an_interrupt_at_any_line_of_a_call_or_a_flush_loses_and_doubles_nothing(kind):
    with ReplayServer(kind.config) as server:
        script = Script(kind.observer(server.address, flush_interval=1))
        for line in itertools.count():
            is_call_cut = interrupted(script.step, line)
            script.step()
            is_flush_cut = interrupted(script.flush, line)
            if not (is_call_cut or is_flush_cut):
                break
        script.step()
        for line in itertools.count():
            if not interrupted(script.observer.close, line):
                break
        script.check(kind.pairs(server.address))


def test_an_interrupt_at_any_line_of_the_first_call_leaves_no_thread_after_close():
    def outbox_threads():
        return {thread for thread in threading.enumerate() if thread.name == "sluice-outbox"}

    earlier_threads = outbox_threads()
    with ReplayServer(Blocks.config) as server:
        for line in itertools.count():
            with BlockObserver(server.address) as observer:
                if not interrupted(Script(observer).step, line):
                    break
        processes.until(lambda: outbox_threads() <= earlier_threads, "the threads to end", 30)


class Faults(stateful.RuleBasedStateMachine):
    """A script that catches time-outs and interrupts, while its server stops and starts."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.resources = contextlib.ExitStack()
        self.port = self.resources.enter_context(reserved_port())
        self.run_dir = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.address = f"127.0.0.1:{self.port}"
        self.server = None
        self.start_server()

    @stateful.initialize(interval=st.sampled_from([3, 1, 1000]))
    def open_observer(self, interval):
        options = {"flush_interval": interval, "timeout_seconds": TIMEOUT_SECONDS}
        self.script = Script(self.kind.observer(self.address, **options))
        self.write(2)

    @stateful.rule(count=st.integers(1, 4))
    def write(self, count):
        for _ in range(count):
            self.script.step()

    @stateful.rule(lines=st.lists(st.integers(0, 150), min_size=1, max_size=4))
    def write_with_interrupts(self, lines):
        for line in lines:
            interrupted(self.script.step, line)

    @stateful.rule(line=st.integers(0, 150))
    def flush_with_an_interrupt(self, line):
        self.script.step()
        interrupted(self.script.flush, line)

    @stateful.precondition(lambda self: self.server is None)
    @stateful.rule()
    def time_out(self):
        self.script.step()
        assert not self.script.flush()

    @stateful.rule()
    def stop_or_start_server(self):
        if self.server is None:
            self.start_server()
        else:
            self.server.close()
            self.server = None

    def start_server(self):
        self.server = server_in_this_process(self.kind.config, port=self.port, run_dir=self.run_dir)

    def teardown(self):
        if self.server is None:
            self.start_server()
        with self.resources, self.server:
            if hasattr(self, "script"):
                self.script.step()
                processes.until(self.script.flush, "a flush to succeed", timeout_seconds=30)
                with contextlib.suppress(TimeoutError):  # A busy machine may be slow to answer.
                    self.script.observer.close()
                self.script.check(self.kind.pairs(self.address))


@pytest.mark.parametrize("kind", [Blocks, Items])
def test_each_step_arrives_once_through_time_outs_interrupts_and_restarts(kind):
    budget = settings(max_examples=3, stateful_step_count=15, phases=[Phase.generate])
    stateful.run_state_machine_as_test(lambda: Faults(kind), settings=budget)


@pytest.mark.parametrize("kind", [Blocks, Items])
def test_after_a_flush_has_timed_out_the_next_goes_on_and_all_steps_arrive(kind):
    faults = Faults(kind)
    faults.open_observer(interval=1000)
    faults.stop_or_start_server()
    faults.write(8)
    faults.time_out()
    faults.stop_or_start_server()
    faults.write(8)
    faults.teardown()
    assert faults.script.taken == list(range(20))
