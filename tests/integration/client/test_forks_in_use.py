"""A script forks workers while its server, its observers and its stream are in use."""

import sys

import pytest

from tests.support import processes

PARENT = """
import collections, gc, multiprocessing, os, sys
from sluice import BlockObserver, FlushingObserver, ReplayServer, SequenceStream, SluiceError
from sluice_client.network.connection import Connection

Step = collections.namedtuple("Step", ["step_type", "number"])
fork = multiprocessing.get_context("fork")

def in_workers(*targets):
    workers = [fork.Process(target=target) for target in targets]
    for worker in workers:
        worker.start()
    yield
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0, worker.exitcode

def run_workers(*targets):
    list(in_workers(*targets))

def write(observers, first, count=20):
    for observer in observers:
        for number in range(first, first + count):
            observer(Step(1, number))

def flush(observers):
    for observer in observers:
        observer.flush()

def make_observers():
    return [
        BlockObserver(server, timeout_seconds=30),
        FlushingObserver(server, "plain", 1, timeout_seconds=30),
    ]

def make_stream():
    return SequenceStream(server, sequence_length=1, batch_size=4, seed=0, timeout_seconds=30)

def read_all(stream):
    batches = stream.as_numpy(until_empty=True)
    return [number for batch in batches for number in batch["number"].ravel().tolist()]

def plain_items():
    with Connection(server.address) as connection:
        return connection.tables()["plain"].size

server = ReplayServer({"replay": {"read_once": True, "tables": {"plain": {"max_size": 9999}}}})
observers = make_observers()
stream = make_stream()
write(observers, 0)
flush(observers)
numbers = next(stream.as_numpy())["number"].ravel().tolist()  # The stream holds the other 16.
"""

BYSTANDERS = """
import gymnasium

def count_threads():
    gc.collect()
    assert len(os.listdir("/proc/self/task")) == 1

envs = gymnasium.make_vec("CartPole-v1", 2, "async", {"context": "fork"})
envs.reset()
for first in range(20, 100, 20):
    for _ in in_workers(count_threads):
        envs.step(envs.action_space.sample())
        write(observers, first)
        flush(observers)
envs.close()

if os.fork() == 0:
    with server, stream, observers[0], observers[1]:
        sys.exit()  # Unlike a worker of multiprocessing, it runs exit hooks and destructors.
assert os.wait()[1] == 0
write(observers, 100)
flush(observers)
assert sorted(numbers + read_all(stream)) == list(range(120))
assert plain_items() == 120
server.close()
"""

WRITERS_AND_READERS = """
def write_and_fork_again():
    write(observers, 60)
    flush(observers)
    run_workers(lambda: write(observers, 80))

write(observers, 100, count=5)  # They have not been sent, and only the parent may send them.
writers = [lambda: write(observers, 20), lambda: write(make_observers(), 40), write_and_fork_again]
for _ in in_workers(*writers):
    write(observers, 105, count=15)
    flush(observers)

results = fork.SimpleQueue()
run_workers(lambda: results.put(read_all(stream)), lambda: results.put(read_all(make_stream())))
from_workers = results.get() + results.get()
assert len(from_workers) == 100
assert sorted(numbers + from_workers + read_all(stream)) == list(range(120))
assert plain_items() == 120
"""

STOCK_CLIENT = """
import reverb

def use_stock_client():
    assert "plain" in reverb.Client(server.address).server_info(30)

def write_but_be_refused_calls():
    for stock_client in (client, reverb.Client(server.address)):
        observer = FlushingObserver(stock_client, "plain", 1)
        write([observer], 0)
        for call in (stock_client.server_info, observer.get_table_signature):
            try:
                call()
            except SluiceError as error:
                print(error, flush=True)

run_workers(use_stock_client)
client = reverb.Client(server.address)
client.server_info(30)
run_workers(write_but_be_refused_calls)
assert client.server_info(30)["plain"].current_size == 60
"""


def run(script, **environment):
    with processes.Process(sys.executable, "-c", script, env=environment) as process:
        return process.succeeds()


@pytest.mark.parametrize("first_line", ["", "import grpc"])
def test_workers_that_leave_sluice_alone_do_not_disturb_their_parent(first_line):
    assert "Traceback" not in run(first_line + PARENT + BYSTANDERS).output


@pytest.mark.parametrize("environment", [{}, {"GRPC_ENABLE_FORK_SUPPORT": "1"}])
def test_workers_write_and_read_each_step_once_with_inherited_objects_or_new_ones(environment):
    assert "Traceback" not in run(PARENT + WRITERS_AND_READERS, **environment).output


def test_reverbs_own_client_says_why_it_cannot_work_in_a_worker_and_observers_still_take_it():
    assert run(PARENT + STOCK_CLIENT).stdout.count("get_context('spawn')") == 4
