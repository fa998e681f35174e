"""A `FlushingObserver` on a queue that is full, where the writing thread may be the only reader."""

import concurrent.futures
import subprocess
import sys

import numpy as np
import pytest
import reverb

from sluice import FlushingObserver, ReplayServer
from sluice.observers.items import writer
from tests.support import steps
from tests.support.processes import Process, until

QUEUE = {
    "max_size": 30,
    "sampler": "fifo",
    "max_times_sampled": 1,
    "rate_limiter": {"type": "queue"},
}


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setattr(writer, "_PATIENCE_SECONDS", 0.05)
    with ReplayServer({"replay": {"tables": {"queue": QUEUE}}}) as server:
        yield server.address


def take(address, count, column=0):
    samples = reverb.Client(address).sample("queue", count, emit_timesteps=False)
    return [sample.data[column].item() for sample in samples]


def test_one_thread_may_write_more_than_a_queue_holds_and_then_read_it(address):
    options = {"cut_at_episode_end": False, "timeout_seconds": 30}
    with FlushingObserver(address, "queue", 1, **options) as observer:
        for numbers in (range(60), range(60, 500)):
            for number in numbers:
                observer(np.int64(number))
            assert take(address, len(numbers)) == list(numbers)


def assert_waits_for_a_reader(address, write, count, column=0):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        finished, _ = concurrent.futures.wait([writing], timeout=0.5)
        assert take(address, count, column) == list(range(count))
        writing.result()
    assert not finished


def test_a_full_queue_paces_the_writer_at_the_end_of_an_episode(address):
    *middle, last = steps.episodes([59])
    with FlushingObserver(address, "queue", 1, timeout_seconds=30) as observer:
        for call in middle:
            observer(call)
        assert_waits_for_a_reader(address, lambda: observer(last), 60, column=1)


def test_the_steps_that_wait_for_a_full_queue_take_limited_memory(address, monkeypatch):
    def write():
        for number in range(200):
            observer(np.int64(number))

    monkeypatch.setattr(writer, "_MAX_BACKLOG_BYTES", 10_000)
    with FlushingObserver(address, "queue", 1, cut_at_episode_end=False) as observer:
        assert_waits_for_a_reader(address, write, 200)


WRITE_AND_END = """
import sys
import numpy as np
from sluice import FlushingObserver
from sluice.observers.items import writer

writer._PATIENCE_SECONDS = 0.05
writer._EXIT_SECONDS = 0.5
observer = FlushingObserver(sys.argv[1], "queue", 1, cut_at_episode_end=False)
for number in range(240):
    observer(np.int64(number))
print("written", flush=True)
"""


def test_a_script_that_ends_ahead_of_its_reader_waits_for_it(address):
    with Process(sys.executable, "-c", WRITE_AND_END, address) as script:
        until(lambda: "written" in script.stdout, "the script's last call")
        with pytest.raises(subprocess.TimeoutExpired):
            script.popen.wait(2)
        assert take(address, 240) == list(range(240))
        script.succeeds()
