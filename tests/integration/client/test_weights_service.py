"""The server's side of `Weights`: polls, bad requests, crashes, damaged files and a full disk."""

import concurrent.futures
import contextlib
import resource
import struct
import zlib

import numpy as np
import psutil
import pytest

from replay_server import process_memory
from sluice_client import SluiceError, Weights
from sluice_client.nests.packing import PackedNest
from sluice_client.network import weights_calls
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait, retry
from sluice_client.wire import chunks
from sluice_client.wire.commands import new_id
from sluice_client.wire.tables import WEIGHTS_INBOX, WEIGHTS_SLOTS
from sluice_client.wire.weights import MOST_ARRAY_BYTES, PIECE_BYTES, Piece, Publish, encode
from tests.support.processes import PATIENCE_SECONDS, role, until
from tests.support.servers import server_in_this_process


@contextlib.contextmanager
def server_process(port, *flags, env=None):
    """A server that is killed, as by kill -9, on the way out."""
    with role("replay_server", f"--port={port}", *flags, env=env) as process:
        process.says("Serving at")
        yield process


def saved_file(run_dir, nest):
    with (
        server_in_this_process({}, run_dir=run_dir) as server,
        Weights(server.address) as client,
        Weights(server.address, name="other") as other,
    ):
        client.publish(0)
        client.publish(nest)
        other.publish(5)
    return run_dir / "replay/weights/policy.weights"


@pytest.fixture
def address():
    with server_in_this_process({}) as server:
        yield server.address


def fetches(address):
    with Connection(address) as connection:
        tables = connection.tables()
    return sum(tables[slot].limiter.samples.completed for slot in WEIGHTS_SLOTS)


def test_a_poll_that_finds_nothing_new_fetches_nothing(address):
    with Weights(address) as client:
        version = client.publish(np.ones(3))
        assert client.latest(newer_than=version) is None
        assert client.latest(newer_than=np.int64(version), timeout_seconds=0.05) is None
        assert fetches(address) == 0

        assert client.latest(newer_than=version - 1)[0] == version
        assert fetches(address) == 1


def test_malformed_requests_do_not_stop_the_service(address):
    escaping = Publish(1, 1, 0, name="../escape", sequence=1, least_version=1)
    requests = [b"", b"SLCW\x01\x00{\n", encode(escaping, b"x")]
    requests.append(encode(Piece(2, 2, offset=5), b"follows nothing"))
    with Connection(address) as connection, connection.open_inserts() as stream:
        for request in requests:
            stream.send(chunks.bytes_request(WEIGHTS_INBOX, request))
        assert stream.wait(PATIENCE_SECONDS)
    with Weights(address) as client:
        assert client.publish(1) == 1


def test_a_server_of_plain_tables_says_that_it_holds_no_weights():
    config = {"replay": {"tables": {"training_table": {"max_size": 5}}}}
    with server_in_this_process(config) as server, pytest.raises(ValueError, match="plain tables"):
        Weights(server.address)


def test_kill_in_the_middle_of_a_publish_loses_no_version_and_doubles_none(port, run_dir):
    large = np.arange(16 * PIECE_BYTES, dtype=np.int32)
    folder = run_dir / "replay/weights"
    address = f"127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor())
        with server_process(port, f"--run_dir={run_dir}"):
            client = stack.enter_context(Weights(address))
            other = stack.enter_context(Weights(address, name="other"))
            assert client.publish(0) == 1 and other.publish(5) == 1
            publishing = pool.submit(client.publish, large)
            until(lambda: publishing.done() or list(folder.glob(".staging-*")), "the upload")

        with server_process(port, f"--run_dir={run_dir}"):
            assert publishing.result() == 2
            version, fetched = client.latest()
            assert version == 2 and np.array_equal(fetched, large)
            assert other.latest() == (1, 5)
    assert sorted(path.name for path in folder.iterdir()) == ["other.weights", "policy.weights"]


def test_a_nest_that_is_sent_again_after_a_restart_keeps_its_version(run_dir):
    def send(address):
        wait = Wait("the answer", timeout_seconds=PATIENCE_SECONDS)
        request = Publish(new_id(), 7, 0, name="policy", sequence=1, least_version=1)
        with Connection(address) as connection:
            pieces = PackedNest(1).pieces
            return retry(lambda: weights_calls.publish(connection, request, pieces(), wait), wait)

    with server_in_this_process({}, run_dir=run_dir) as server, Weights(server.address) as rival:
        assert send(server.address) == 1
        assert rival.publish(2) == 2
    with server_in_this_process({}, run_dir=run_dir) as server, Weights(server.address) as client:
        assert send(server.address) == 1
        assert client.latest() == (2, 2)


def test_versions_rise_through_restarts_without_a_run_folder(port, tmp_path):
    address = f"127.0.0.1:{port}"
    env = {"TMPDIR": str(tmp_path)}
    with contextlib.ExitStack() as stack:
        with server_process(port, env=env):
            learner = stack.enter_context(Weights(address))
            actor = stack.enter_context(Weights(address))
            assert [learner.publish(0), learner.publish(0)] == [1, 2]
        [abandoned] = tmp_path.glob("sluice-weights-*")

        with server_process(port, env=env):
            assert learner.publish(30) == 3
            assert actor.latest(newer_than=2) == (3, 30)
            assert not abandoned.exists()

        with server_in_this_process({}, port=port), Weights(address) as new_learner:
            assert actor.latest(newer_than=3) is None
            assert new_learner.publish(40) == 4
            assert actor.latest(newer_than=3) == (4, 40)


def test_a_server_that_stays_down_is_a_timeout(port):
    address = f"127.0.0.1:{port}"
    with pytest.raises(TimeoutError, match=address):
        Weights(address, timeout_seconds=0.1)
    with server_in_this_process({}, port=port):
        client = Weights(address, timeout_seconds=0.2)
    with client:
        with pytest.raises(TimeoutError, match="to give the weights 'policy'"):
            client.latest()
        with pytest.raises(TimeoutError, match="to save the weights 'policy'"):
            client.publish(1)


@pytest.mark.parametrize(("position", "next_version"), [(12, 1), (-1, 3)], ids=["head", "arrays"])
def test_a_damaged_file_is_set_aside_and_reported(run_dir, caplog, position, next_version):
    path = saved_file(run_dir, np.zeros(PIECE_BYTES, np.int16))
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)

    with server_in_this_process({}, run_dir=run_dir) as server, Weights(server.address) as client:
        assert client.latest() is None
        with Weights(server.address, name="other") as other:
            assert other.latest() == (1, 5)
        assert client.publish(9) == next_version and client.latest() == (next_version, 9)

    [kept] = (path.parent / "damaged").iterdir()
    assert kept.read_bytes() == content and str(kept) in caplog.text


def test_a_file_of_a_later_format_is_left_alone_and_stops_only_its_name(run_dir):
    path = saved_file(run_dir, 1)
    start = b"SLCW\x02\x00"
    content = start + struct.pack("<I", zlib.crc32(start)) + b"unknown"
    path.write_bytes(content)

    with server_in_this_process({}, run_dir=run_dir) as server:
        with pytest.raises(SluiceError, match=r"has format 2.*Upgrade Sluice"):
            Weights(server.address)
        with Weights(server.address, name="other") as other:
            assert other.publish(6) == 2
    assert path.read_bytes() == content


def test_a_full_disk_refuses_the_publish_and_keeps_the_version_before(port, run_dir):
    with (
        server_process(port, f"--run_dir={run_dir}") as server,
        Weights(f"127.0.0.1:{port}") as client,
    ):
        client.publish(1)
        psutil.Process(server.pid).rlimit(resource.RLIMIT_FSIZE, (PIECE_BYTES, PIECE_BYTES))

        with pytest.raises(SluiceError, match=r"disk is full.*version before is intact"):
            client.publish(np.zeros(PIECE_BYTES))

        assert client.latest() == (1, 1) and client.publish(2) == 2
        assert [path.name for path in (run_dir / "replay/weights").iterdir()] == ["policy.weights"]


def test_a_server_with_little_memory_holds_what_fits_and_refuses_the_rest(monkeypatch):
    monkeypatch.setattr(process_memory, "usable_bytes", lambda: 3 << 30)
    monkeypatch.setattr("replay_server.weights.service._SHARE_OF_MEMORY", 1 / 1024)
    two_of_three = np.ones(2 << 20, np.uint8)
    with (
        server_in_this_process({}) as server,
        Weights(server.address, name="first") as first,
        Weights(server.address, name="second") as second,
        Connection(server.address) as connection,
    ):
        with pytest.raises(SluiceError, match="memory for weights of 3,145,728 bytes"):
            first.publish([two_of_three, two_of_three])
        first.publish(two_of_three)
        second.publish(two_of_three * 2)

        assert weights_calls.read_directory(connection).entries["first"].slot is None
        assert [client.latest()[1].max() for client in (first, second, first)] == [1, 2, 1]


@pytest.mark.long
def test_weights_at_the_limit_outlast_a_kill(port, run_dir):
    largest = np.arange(MOST_ARRAY_BYTES // 4, dtype=np.int32)
    address = f"127.0.0.1:{port}"
    with server_process(port, f"--run_dir={run_dir}") as server, Weights(address) as client:
        assert [client.publish({"all": largest}) for _ in range(2)] == [1, 2]
        assert psutil.Process(server.pid).memory_info().rss < 1.5 * MOST_ARRAY_BYTES
    with server_process(port, f"--run_dir={run_dir}"), Weights(address) as client:
        version, nest = client.latest()
    (run_dir / "replay/weights/policy.weights").unlink()
    assert version == 2 and np.array_equal(nest["all"], largest)
