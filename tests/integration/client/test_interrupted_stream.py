"""A script catches `KeyboardInterrupt` from real signals while it reads, and goes on."""

import sys

from tests.support import processes

PREAMBLE = """
import collections, contextlib, random, signal, traceback
from sluice import BlockObserver, ReplayServer, SequenceStream

Step = collections.namedtuple("Step", ["step_type", "number"])
STEPS = 3000
generator = random.Random(0)
interrupts = 0

def serve_steps(**replay):
    server = ReplayServer({"replay": replay})
    with BlockObserver(server) as observer:
        for number in range(STEPS):
            observer(Step(1, number))
    return server

def interrupt_inside(*file_names):
    def handler(_, frame):
        global interrupts
        files = [caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)]
        if any(name in file for name in file_names for file in files):
            interrupts += 1
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handler)

def despite_an_interrupt(call):
    signal.setitimer(signal.ITIMER_REAL, generator.uniform(1e-5, 2e-3))
    try:
        return call()
    except KeyboardInterrupt:
        return call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
"""

ANYWHERE = """
server = serve_steps(prioritized=True)
stream = SequenceStream(server, sequence_length=2, batch_size=STEPS, timeout_seconds=30)
batches = stream.as_numpy()

def read_and_prioritize():
    batch = next(batches)
    stream.update_priorities(batch["key"], batch["weight"])
    return batch["number"]

interrupt_inside("sluice_client")
while interrupts < 200:
    numbers = despite_an_interrupt(read_and_prioritize)
    assert numbers.shape == (STEPS, 2)
    assert (numbers[:, 1] == numbers[:, 0] + 1).all()
"""

READ_ONCE = """
server = serve_steps(read_once=True)
stream = SequenceStream(server, sequence_length=1, batch_size=1, timeout_seconds=30)
batches = stream.as_numpy(until_empty=True)
numbers = []

def read_to_the_end():
    for batch in batches:
        numbers.append(batch["number"])
        signal.setitimer(signal.ITIMER_REAL, generator.uniform(1e-6, 1e-4))

interrupt_inside("sluice_client", "sequence_stream.py")
while True:
    with contextlib.suppress(KeyboardInterrupt):
        read_to_the_end()
        break
signal.setitimer(signal.ITIMER_REAL, 0)
assert interrupts
assert sorted(number.item() for number in numbers) == list(range(STEPS))
"""


def run(script):
    with processes.Process(sys.executable, "-c", PREAMBLE + script) as process:
        return process.succeeds().output


def test_whole_batches_keep_coming_after_interrupts_at_any_moment():
    assert "Traceback" not in run(ANYWHERE)


def test_a_loop_over_a_read_once_table_gets_each_sequence_once_however_often_it_is_interrupted():
    assert "Traceback" not in run(READ_ONCE)
