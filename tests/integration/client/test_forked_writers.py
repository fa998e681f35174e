"""Workers that `multiprocessing` forks write all their steps, although they never close."""

import sys

from sluice import ReplayServer
from sluice_client.network import control
from sluice_client.network.connection import Connection
from tests.support import processes

SCRIPT = """
import collections, multiprocessing, sys, threading
from sluice import BlockObserver, FlushingObserver

Step = collections.namedtuple("Step", ["step_type", "number"])

def observers():
    return BlockObserver(sys.argv[1]), FlushingObserver(sys.argv[1], "plain", 1)

def write(observers):
    for number in range(130):
        for observer in observers:
            observer(Step(1, number))

def write_with_own():
    write(observers())

def write_on_after_returning():
    own = observers()
    write(own)
    threading.Thread(target=lambda: (threading.main_thread().join(), write(own))).start()

inherited = observers()
targets = [write_with_own, write_on_after_returning, lambda: write(inherited)]
workers = [multiprocessing.get_context("fork").Process(target=target) for target in targets]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
"""


def test_steps_arrive_from_forked_workers_that_return_without_closing():
    with (
        ReplayServer({"replay": {"tables": {"plain": {"max_size": 1000}}}}) as server,
        processes.Process(sys.executable, "-c", SCRIPT, server.address) as script,
        Connection(server.address) as connection,
    ):
        assert script.succeeds().output == ""
        assert control.read_server(connection).table_steps["training_table"] == 4 * 130
        assert connection.tables()["plain"].size == 4 * 130
