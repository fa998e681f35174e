"""The client lives in other people's processes, which have threads, fork, and get Ctrl-C."""

import concurrent.futures
import itertools
import subprocess
import sys

import numpy as np

from sluice_client import Reader, Writer
from tests.support.client_rows import length, read, sampled, write
from tests.support.interrupts import signalled
from tests.support.server_command import PATIENCE_SECONDS

FORKING_SCRIPT = """
import multiprocessing, sys
from sluice_client import Buffer, Reader, Writer

address, name = sys.argv[1:]
writer = Writer(address, buffer=name)
reader = Reader(address, buffer=name, batch_size=1)
buffer = Buffer(address, name=name)
writer.add({"n": 0})
writer.flush()
reader.sample()
writer.add({"n": 1})  # It is still in the parent's hands at the fork.

def work(number):
    assert len(buffer) >= 1
    assert reader.sample().data["n"].shape == (1,)
    writer.add({"n": number})

context = multiprocessing.get_context("fork")
workers = [context.Process(target=work, args=(number,)) for number in (2, 3, 4)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
    assert worker.exitcode == 0
reader.sample()
writer.add({"n": 5})
"""


def test_forked_workers_use_their_parents_objects_and_nobody_has_to_close(server):
    buffer = server.new()
    command = [sys.executable, "-c", FORKING_SCRIPT, server.address, buffer]
    subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)
    assert length(server.address, buffer) == 6
    assert sampled(server.address, buffer) == set(range(6))


def test_a_script_that_ends_right_after_its_first_row_does_not_lose_it(server):
    buffer = server.new()
    program = "import sys, sluice_client as s; s.Writer(sys.argv[1], buffer=sys.argv[2]).add(1)"
    command = [sys.executable, "-c", program, server.address, buffer]
    subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)
    assert length(server.address, buffer) == 1


def test_a_script_that_ends_ahead_of_a_full_queue_waits_for_its_reader(server):
    buffer = server.new("queue")
    program = (
        "import sys, numpy; from sluice_client import Writer;"
        "Writer(sys.argv[1], buffer=sys.argv[2]).extend({'n': numpy.arange(150)});"
        "print(flush=True)"
    )
    command = [sys.executable, "-c", program, server.address, buffer]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as script:
        script.stdout.readline()
        with Reader(server.address, buffer=buffer, batch_size=150) as reader:
            assert read(reader) == list(range(150))
    assert script.returncode == 0


def test_threads_share_a_writer_and_a_reader_and_an_extend_stays_in_one_piece(server):
    buffer = server.new("queue")

    def write_episodes(first):
        for start in range(first, first + 200, 4):
            writer.extend({"n": np.arange(start, start + 4)}, last=np.arange(4) == 3)

    with (
        concurrent.futures.ThreadPoolExecutor(6) as threads,
        Writer(server.address, buffer=buffer, flush_interval=7) as writer,
        Reader(server.address, buffer=buffer, batch_size=5, sequence_length=4) as reader,
    ):
        writes = threads.map(write_episodes, (0, 200, 400))
        reads = threads.map(lambda _: read(reader, batches=10), range(3))
        sequences = list(itertools.chain.from_iterable(reads))
        list(writes)
    assert sorted(sequences) == np.arange(600).reshape(-1, 4).tolist()


def test_ctrl_c_at_any_point_of_a_sample_loses_no_row_of_a_queue(server):
    buffer = server.new("queue")
    batches = []
    with Reader(server.address, buffer=buffer, batch_size=2) as reader:
        for point in itertools.count():
            write(server.address, buffer, [2 * point, 2 * point + 1])
            if not signalled(lambda: batches.append(next(reader)), point):
                break
            batches.append(next(reader))
    assert point > 20
    assert [batch.data["n"].tolist() for batch in batches] == [
        [2 * number, 2 * number + 1] for number in range(point + 1)
    ]


def test_ctrl_c_at_any_point_of_an_extend_takes_its_first_rows_once(server):
    buffer = server.new()
    with Writer(server.address, buffer=buffer, flush_interval=2) as writer:
        writer.add({"n": -1})
        for point in itertools.count():
            rows = {"n": np.arange(3 * point, 3 * point + 3)}
            if not signalled(lambda rows=rows: writer.extend(rows), point):
                break
    numbers = sampled(server.address, buffer, draws=20_000)
    assert point > 20
    assert length(server.address, buffer) == len(numbers)
    assert set(rows["n"]) <= numbers
