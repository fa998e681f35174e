"""A server's memory and its list of writers stay bounded, and no writer is stranded by that."""

import concurrent.futures
import threading

import numpy as np
import pytest

from benchmarks.churn import writers as churn_writers
from benchmarks.churn.capped_server import capped_server
from replay_server.durability.marks import PAGE_WRITERS, WriterMarks
from replay_server.ingest.liveness import USUAL_LEFT_LISTED
from sluice import ReplayServer
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks
from sluice_client.wire.tables import INBOX
from sluice_client.writing import sender
from sluice_client.writing.row_writer import RowWriter
from tests.support import processes
from tests.support.servers import server_in_this_process
from tests.unit.replay_server.samples import LAYOUT, encoded


def state(address):
    return processes.states(address)[0]


@pytest.mark.long
def test_a_call_of_4096_frames_is_stored_under_a_memory_cap_and_restored_after_a_crash(run_dir):
    config = {"replay": {"capacity_steps": 20_000}}
    with capped_server(config, run_dir, int(3.5e9), "address_space") as server:
        assert churn_writers.write_frames(server.address, envs=4096, calls=2) is None
        server.kill()
    with capped_server(config, run_dir, int(3.5e9), "address_space") as server:
        assert server.state().table_steps["training_table"] == 2 * 4096


def test_a_writer_that_does_not_fit_is_told_the_key_and_none_of_its_rows_are_saved(run_dir):
    config = {"replay": {"capacity_steps": 1000, "open_blocks_mb": 10}}
    with ReplayServer(config, run_dir=run_dir) as server:
        refusal = churn_writers.write_frames(server.address, envs=400, calls=2)
        assert churn_writers.write_frames(server.address, envs=4, calls=2) is None
        assert state(server.address).durable_steps == 8
    assert "replay.open_blocks_mb is 10. Raise that" in refusal


class DelayedNews:
    """Holds up the first poll that would tell a writer that its closing message has arrived."""

    def __init__(self, monkeypatch):
        self.writer_id = None
        self.is_waiting = threading.Event()
        self.may_go_on = threading.Event()
        self._read_server = control.read_server
        monkeypatch.setattr(control, "read_server", self._read_late)

    def _read_late(self, connection):
        report = (server := self._read_server(connection)) and server.writers.get(self.writer_id)
        is_outbox = threading.current_thread().name == "sluice-outbox"
        if is_outbox and report and not report.alive and not self.is_waiting.is_set():
            self.is_waiting.set()
            self.may_go_on.wait(processes.PATIENCE_SECONDS)
            return self._read_server(connection)
        return server


def close_while_others_come_and_go(monkeypatch, address, others):
    """Writes one step and closes, but hears no more until the server has ceased to list it."""
    news = DelayedNews(monkeypatch)
    writer = RowWriter(address, LAYOUT, 1, flush_interval=10, timeout_seconds=None)
    news.writer_id = writer.id
    writer.append(np.zeros(1, np.uint8), [np.ones(1, "f4"), np.zeros(1, bool), np.zeros(1, bool)])
    with concurrent.futures.ThreadPoolExecutor() as pool, Connection(address) as connection:
        closing = pool.submit(writer.close, timeout_seconds=60)
        assert news.is_waiting.wait(processes.PATIENCE_SECONDS)
        with connection.open_inserts() as stream:
            for other in range(others):
                data = encoded("s", writer=other, sequence_number=1, steps=1, closed=True)
                stream.send(chunks.bytes_request(INBOX, data))
            processes.until(lambda: state(address).total_steps == others + 1, "the others")
        processes.until(lambda: writer.id not in state(address).writers, "the list to shorten")
        news.may_go_on.set()
        closing.result()


@pytest.fixture
def forgetful_server(monkeypatch):
    """A server that remembers a page of the writers that have left, and writers that know it."""
    monkeypatch.setattr(WriterMarks.__init__, "__defaults__", (PAGE_WRITERS,))
    monkeypatch.setattr(sender, "REMEMBERED_WRITERS", PAGE_WRITERS)
    with server_in_this_process({}) as server:
        yield server


def test_a_closed_writer_that_is_no_longer_listed_still_learns_that_its_steps_are_saved(
    monkeypatch, forgetful_server, caplog
):
    close_while_others_come_and_go(monkeypatch, forgetful_server.address, USUAL_LEFT_LISTED)
    assert state(forgetful_server.address).table_steps["training_table"] == USUAL_LEFT_LISTED + 1
    assert "forgotten" not in caplog.text


def test_a_writer_that_was_forgotten_sends_its_last_flush_again_and_warns(
    monkeypatch, forgetful_server, caplog
):
    others = 3 * PAGE_WRITERS
    close_while_others_come_and_go(monkeypatch, forgetful_server.address, others)
    assert state(forgetful_server.address).table_steps["training_table"] == others + 2
    assert "may be doubled" in caplog.text
