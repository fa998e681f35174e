"""Named buffers are apart from each other, and outlast the server that holds them."""

import concurrent.futures
import contextlib
import threading

import numpy as np
import pytest

from sluice_client import Buffer, Reader, Writer
from tests.support.client_rows import length, read, sampled, write
from tests.support.server_command import Server, until

QUEUE = {"queue": True, "capacity_steps": 200}


def test_each_buffer_has_its_own_layout_and_is_restored_after_a_crash(run_dir):
    with Server(run_dir, online={"capacity_steps": 500}, demos={}) as server:
        write(server.address, "online", range(50))
        with Writer(server.address, buffer="demos") as writer:
            writer.add((np.ones(3, np.float32), 2), last=True)
        server.kill()
        server.start()
        assert sampled(server.address, "online") == set(range(50))
        with Buffer(server.address, name="demos") as demos:
            stats = demos.stats()
        assert length(server.address, "training_table") == 0
        write(server.address, "training_table", [7])  # It still has no warm-up.
        assert sampled(server.address, "training_table") == {7}
    assert stats.pop("bytes") > 0
    assert stats == {
        "rows": 1,
        "capacity": 1_000_000,
        "total_rows": 1,
        "durable_rows": 1,
        "writers": 0,
        "fields": {"0": {"dtype": "float32", "shape": (3,)}, "1": {"dtype": "int64", "shape": ()}},
    }


def test_a_wrong_name_gets_the_list_of_right_ones():
    with Server(online={}, demos={}) as server:
        for make in (
            lambda: Writer(server.address, buffer="onlin"),
            lambda: Reader(server.address, buffer="onlin", batch_size=1),
            lambda: Buffer(server.address, name="onlin"),
        ):
            with pytest.raises(ValueError, match=r"'onlin'\. It has training_table, demos, online"):
                make()


def test_a_server_that_is_down_is_a_timeout():
    with Server() as server:
        server.kill()
        for make, options in [(Writer, {}), (Reader, {"batch_size": 1}), (Buffer, {})]:
            with pytest.raises(TimeoutError, match=f"replay server at {server.address}"):
                make(server.address, timeout_seconds=0.1, **options)


def test_clear_outlasts_a_crash_and_leaves_other_buffers_and_later_rows(run_dir):
    with (
        Server(run_dir, online={}, demos={}) as server,
        Buffer(server.address, name="online") as online,
    ):
        write(server.address, "demos", range(5))
        with Writer(server.address, buffer="online") as writer:
            writer.extend({"n": np.arange(300)})
            writer.flush()
            online.clear()
            assert len(online) == 0
            server.kill()  # The writer still holds its rows, and sends them again.
            server.start()
            writer.extend({"n": np.arange(1000, 1003)})
        for _ in range(2):
            with Reader(server.address, buffer="online", batch_size=20, sequence_length=2) as pairs:
                assert set(map(tuple, read(pairs))) == {(1000, 1001), (1001, 1002)}
            assert (len(online), length(server.address, "demos")) == (3, 5)
            server.kill()
            server.start()


def test_a_queue_goes_on_where_it_was_after_a_stop(run_dir):
    with Server(run_dir, queue=QUEUE) as server:
        for first in (0, 15):
            write(server.address, "queue", range(first, first + 15))
        with Reader(server.address, buffer="queue", batch_size=10) as reader:
            assert read(reader) == list(range(10))
        server.stop()
        server.start()
        assert length(server.address, "queue") == 20
        with Reader(server.address, buffer="queue", batch_size=20) as reader:
            assert read(reader) == list(range(10, 30))


def test_what_closed_readers_put_back_outlasts_a_crash_and_keeps_its_order(run_dir):
    with Server(run_dir, queue=QUEUE) as server:
        for first in (0, 10, 20, 30):
            write(server.address, "queue", range(first, first + 10))
        with (
            Reader(server.address, buffer="queue", batch_size=10) as whole,
            Reader(server.address, buffer="queue", batch_size=3) as later,
            Reader(server.address, buffer="queue", batch_size=8) as earlier,
        ):
            assert [read(reader)[0] for reader in (earlier, whole, later)] == [0, 10, 20]
        for _ in range(2):
            server.kill()
            server.start()
        assert length(server.address, "queue") == 19
        with Reader(server.address, buffer="queue", batch_size=19) as reader:
            assert read(reader) == [8, 9, *range(23, 40)]
        server.stop()
        server.start()
        assert length(server.address, "queue") == 0


def test_each_row_passes_through_a_queue_once_although_the_server_is_killed(run_dir):
    with Server(run_dir, queue=QUEUE) as server:
        writing = threading.Thread(target=write, args=(server.address, "queue", range(3000)))
        writing.start()
        numbers = []
        with Reader(server.address, buffer="queue", batch_size=50) as reader:
            for _ in range(2):
                numbers += read(reader, batches=20)
                server.kill()
                server.start()
            numbers += read(reader, batches=20)
        writing.join()
    assert numbers == list(range(3000))


def test_a_writer_goes_on_after_a_timeout_and_each_row_arrives_once(run_dir):
    with Server(run_dir) as server:
        with Writer(server.address, timeout_seconds=1) as writer:
            server.kill()
            writer.extend({"n": np.arange(10)})
            with pytest.raises(TimeoutError):
                writer.flush()
            server.start()
            writer.extend({"n": np.arange(10, 20)})

            def has_flushed():
                with contextlib.suppress(TimeoutError):
                    writer.flush()
                    return True

            until(has_flushed, "a flush")
        assert length(server.address, "training_table") == 20
        assert sampled(server.address, "training_table") == set(range(20))


def test_an_error_in_a_with_block_does_not_cut_short_the_wait_for_the_server(run_dir, monkeypatch):
    monkeypatch.setattr("sluice_client.writing.hosted_writer._EXIT_SECONDS", 0.01)
    with Server(run_dir) as server:
        restarting = threading.Thread(target=server.start)
        with pytest.raises(ZeroDivisionError), Writer(server.address) as writer:
            server.kill()
            writer.add({"n": 1})
            restarting.start()
            raise ZeroDivisionError
        restarting.join()
        assert length(server.address, "training_table") == 1


def test_writers_that_start_together_agree_on_one_layout_even_across_shards():
    rows = [{"n": np.float32(0), "m": 0}, {"m": 0, "n": 1.0}, {"n": np.float16(2), "m": np.int8(0)}]
    with Server() as first, Server() as second:
        both = [first.address, second.address]
        writers = [Writer(both) for _ in rows]
        with concurrent.futures.ThreadPoolExecutor(len(rows)) as threads:
            list(threads.map(Writer.add, writers, rows))
        for writer in writers:
            writer.close()
        assert sampled(both, "training_table") == {0, 1, 2}


def test_a_buffer_that_is_cleared_takes_another_layout_after_a_restart(run_dir):
    with Server(run_dir) as server:
        write(server.address, "training_table", [0])
        with Writer(server.address) as writer:
            with pytest.raises(ValueError, match=r"clear\(\) it and then restart the server"):
                writer.add({"n": 0.5})
            with Buffer(server.address) as buffer:
                buffer.clear()
            server.stop()
            server.start()
            writer.add({"n": 0.5})
        assert sampled(server.address, "training_table") == {0.5}


def test_a_buffer_that_would_not_fit_in_memory_refuses_the_first_row_at_once():
    with (
        Server(huge={"capacity_steps": 10**9}) as server,
        Writer(server.address, buffer="huge") as writer,
        pytest.raises(ValueError, match=r"replay.buffers.huge.capacity_steps needs an estimated"),
    ):
        writer.add(np.zeros(10**5))


def test_writers_spread_over_shards_and_a_reader_and_a_buffer_see_them_all():
    with Server() as first, Server() as second:
        both = [first.address, second.address]
        with Writer(both) as one, Writer(",".join(both)) as other:
            for number, writer in enumerate([one, other]):
                writer.add({"n": number})
                writer.flush()
        assert [length(address, "training_table") for address in both] == [1, 1]
        assert sampled(both, "training_table") == {0, 1}
        with Buffer(both) as buffer:
            assert len(buffer) == 2
            buffer.clear()
            assert len(buffer) == 0
        second.kill()
        write(both, "training_table", [5])
        assert sampled(both, "training_table") == {5}
