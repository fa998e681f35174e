import concurrent.futures
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import reverb
import tensorflow as tf
import tree
from tf_agents.replay_buffers.reverb_replay_buffer import ReverbReplayBuffer
from tf_agents.replay_buffers.reverb_utils import ReverbAddTrajectoryObserver

from sluice import BlockObserver, ReplayServer, SluiceError
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.wire import chunks, message
from sluice_client.wire.layout import Field, Layout
from sluice_client.wire.tables import INBOX, POLICY
from tests.support import campaign, processes, steps
from tests.support.servers import server_in_this_process


def state(server):
    return processes.states(server.address)[0]


def test_a_server_that_has_started_shows_its_state_even_if_reverb_was_slow_to_take_it(monkeypatch):
    outgoing_requests = InsertStream._outgoing_requests

    def delayed_requests(stream):
        for request in outgoing_requests(stream):
            time.sleep(0.3)
            yield request

    monkeypatch.setattr(InsertStream, "_outgoing_requests", delayed_requests)
    with server_in_this_process({"replay": {"capacity_steps": 1600}}) as server:
        assert state(server).capacity_steps == 1600


def test_plain_tables_have_the_configs_settings_and_serve_stock_clients():
    ratio = {"type": "sample_to_insert_ratio", "samples_per_insert": 2, "error_buffer": 50}
    tables = {
        "training_table": {"max_size": 7},
        "ranked": {
            "max_size": 9,
            "sampler": "prioritized",
            "remover": "min_heap",
            "priority_exponent": 0.5,
            "rate_limiter": {**ratio, "min_size": 3},
        },
    }
    with ReplayServer({"replay": {"tables": tables}}) as server:
        client = reverb.Client(server.address)
        calls = steps.episodes([9])
        observer = ReverbAddTrajectoryObserver(client, "training_table", 2)
        for call in calls:
            observer(call)
        observer.close()
        info = client.server_info(10)
        spec = tree.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), calls[0])
        buffer = ReverbReplayBuffer(spec, "training_table", 2, server_address=server.address)
        batch, _ = next(iter(buffer.as_dataset(sample_batch_size=300, num_steps=2)))
    assert sorted(set(steps.numbers([batch]))) == [(n, n + 1) for n in range(2, 9)]
    ranked = info["ranked"]
    limiter = ranked.rate_limiter_info
    assert ranked.sampler_options.prioritized.priority_exponent == 0.5
    assert ranked.remover_options.heap.min_heap
    assert (limiter.samples_per_insert, limiter.min_size_to_sample, limiter.max_diff) == (2, 3, 56)


def values_by_name(names, item):
    return {name: values for name, (_, _, values) in zip(names, item, strict=True)}


def test_stock_clients_read_blocks_whose_chunks_both_tables_share():
    replay = {"block_length": 4, "read_once": True, "feed_normalization_table": True}
    with ReplayServer({"replay": replay}) as server:
        steps.write(server, steps.episodes([5]))
        blocks = steps.take_items(server.address, "training_table")
        assert steps.take_items(server.address, "normalization_table") == blocks
        names = [field.name for field in state(server).block_format.fields]
    first, last = (values_by_name(names, block) for block in blocks)
    assert first["row/index"] == [-1, -1, 0, 1, 2, 3]
    assert last["row/index"] == [2, 3, 4, 5, -1, -1]
    assert last["row/context"] == [True, True, False, False, False, False]
    assert last["observation/number"] == [2, 3, 4, 5, 0, 0]


def test_a_table_that_nobody_reads_is_not_fed():
    with ReplayServer({}) as server:
        steps.write(server, steps.episodes([5]))
        assert steps.take_items(server.address, "normalization_table") == []


def test_capacity_is_in_steps_however_often_the_writer_flushes():
    with ReplayServer({"replay": {"capacity_steps": 60, "block_length": 10}}) as server:
        with BlockObserver(server) as observer:
            for call in steps.episodes([200])[:105]:
                observer(call)
                observer.flush()
        assert state(server).table_steps["training_table"] == 65
        assert steps.sampled_windows(server, batches=2) == [(n - 1, n) for n in range(40, 105)]


def row_message(sequence_number, reward=1.0, writer=1):
    layout = message.encode_layout(Layout("gymnasium", (Field(("reward",), "float32"),)))
    header = message.Header(
        writer=writer,
        name="test",
        sequence_number=sequence_number,
        steps=sequence_number,
        calls=1,
        first_rows=(sequence_number - 1,),
        layout=layout,
        make_available=True,
    )
    return message.encode(header, [np.uint8([0]), np.float32([reward])])


def test_duplicates_and_bad_messages_are_dropped_and_ingest_goes_on(caplog):
    with ReplayServer({}) as server, Connection(server.address) as connection:
        client = reverb.Client(server.address)
        for item in (np.zeros(3), np.array(row_message(1), dtype=object)):
            with client.trajectory_writer(1, validate_items=False) as writer:
                writer.append(item)
                writer.create_item("inbox", 1.0, writer.history[-1])
        stream = connection.open_inserts()
        bad = [b"junk", row_message(1, np.nan, writer=2)]
        for data in (*bad, row_message(2), row_message(1), row_message(2), row_message(3)):
            stream.send(chunks.bytes_request(INBOX, data))
        processes.until(lambda: state(server).total_steps == 3, "the last message")
        assert state(server).table_steps["training_table"] == 3
        assert state(server).writers[2].problem == "reward is not finite"
    assert caplog.text.count("Dropped a message") == 3


def test_a_second_server_on_the_same_port_or_folder_is_refused(run_dir):
    with ReplayServer({}, run_dir=run_dir) as server:
        with pytest.raises(SluiceError, match=f"Port {server.port} is in use"):
            ReplayServer({}, port=server.port)
        with pytest.raises(SluiceError, match="in use by another server"):
            ReplayServer({}, run_dir=run_dir)
    other = socket.create_server(("127.0.0.1", 0), reuse_port=True)
    with other, pytest.raises(SluiceError, match="in use"):
        ReplayServer({}, port=other.getsockname()[1])


REACH = """
import socket, subprocess, sys, sluice
def ip(*words, inside=()): subprocess.run([*inside, "ip", *words], check=True)
peer = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"], stdin=-1, stdout=-1)
peer.stdout.readline()
inside = ["nsenter", f"--net=/proc/{peer.pid}/ns/net"]
ip("link", "set", "lo", "up")
ip("link", "add", "here", "type", "veth", "peer", "name", "there", "netns", str(peer.pid))
for name, host, where in (("here", 1, ()), ("there", 2, inside)):
    ip("addr", "add", f"192.0.2.{host}/24", "dev", name, inside=where)
    ip("link", "set", name, "up", inside=where)
for options in ({}, {"listen": "all"}):
    with sluice.ReplayServer({}, **options) as server:
        probe = f"import socket; socket.create_connection(('192.0.2.1', {server.port}), 5)"
        print(subprocess.run([*inside, sys.executable, "-c", probe]).returncode == 0)
"""


def test_another_host_reaches_the_server_only_with_listen_all():
    if subprocess.run([*campaign.UNSHARE, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs iproute2, and permission to make namespaces")
    with processes.Process(*campaign.UNSHARE, sys.executable, "-c", REACH) as process:
        assert process.succeeds().stdout.split() == ["False", "True"]
        assert "no authentication" in process.output


def test_a_capacity_that_cannot_fit_is_refused_with_the_estimate():
    with pytest.raises(SluiceError, match=r"replay.capacity_steps needs an estimated \d+\.\d GB"):
        ReplayServer(processes.tiny("sac", replay__capacity_steps=10**13))


def test_a_script_that_ends_without_closing_its_server_keeps_its_replay(run_dir):
    script = (
        "import sluice\n"
        "config = {'replay': {'tables': {'t': {'max_size': 9}}}}\n"
        f"server = sluice.ReplayServer(config, run_dir={str(run_dir)!r})\n"
        "sluice.FlushingObserver(server, 't', 1, cut_at_episode_end=False)(1.0)"
    )
    with processes.Process(sys.executable, "-c", script) as process:
        process.succeeds()
    snapshot = processes.report("inspect", f"--run_dir={run_dir}")["snapshots"][-1]
    assert snapshot["tables"]["t"]["items"] == 1


def test_a_server_that_cannot_save_says_why_and_does_not_leave_its_writers_hanging(run_dir, caplog):
    server = ReplayServer({}, run_dir=run_dir)
    (run_dir / "replay/journal").rename(run_dir / "moved")
    with pytest.raises(TimeoutError):
        steps.write(server, steps.episodes([3]), timeout_seconds=1)
    assert "ingest failed: Cannot write" in caplog.text
    with pytest.raises(SluiceError, match="Cannot write"):
        server.close()


def test_each_of_several_threads_that_close_a_server_returns_only_once_it_has_saved(
    run_dir, caplog
):
    server = ReplayServer({}, run_dir=run_dir)
    steps.write(server, steps.episodes([3]))

    def close_and_count_saves():
        server.close()
        return caplog.text.count("Saved replay: 3 steps")

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        closings = [pool.submit(close_and_count_saves) for _ in range(3)]
    assert [closing.result() for closing in closings] == [1, 1, 1]


def test_stock_clients_get_the_signature_of_an_agents_blocks():
    with ReplayServer("sac_pendulum") as server:
        signature = reverb.Client(server.address).server_info(10)["training_table"].signature
        rows = state(server).block_format.rows
    assert signature["observation"] == tf.TensorSpec((rows, 3), tf.float32)
    assert signature["terminated"] == tf.TensorSpec((rows,), tf.bool)
    assert signature["row/index"] == tf.TensorSpec((rows,), tf.int64)


def test_a_server_runs_without_tensorflow_and_stock_clients_can_follow_in_its_process(run_dir):
    script = f"""
import sys, sluice
with sluice.ReplayServer("sac_pendulum", run_dir={str(run_dir)!r}) as server:
    assert "tensorflow" not in sys.modules
    import reverb
    print(*reverb.Client(server.address).server_info(10))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == 0 and b"training_table" in done.stdout, done.stderr


def test_a_policy_of_many_megabytes_is_read_whole():
    weights = np.random.default_rng(0).bytes(20 << 20)
    with ReplayServer({}) as server, Connection(server.address) as connection:
        assert connection.peek(POLICY, 10) is None
        stream = connection.open_inserts()
        stream.send(chunks.bytes_request(POLICY, b"header", weights))
        assert stream.wait(30)
        assert chunks.read_bytes(connection.peek(POLICY, 30)) == [b"header", weights]
