"""A warm-up, a ratio and a queue each hold the right side back, and say so."""

import concurrent.futures
import contextlib
import itertools

import numpy as np
import pytest

from sluice_client import Buffer, Reader, Writer
from tests.support.client_rows import length, read, sampled, write
from tests.support.server_command import until

SOON = 0.7  # A time-out for waits that are meant to fail.


def patiently(call):
    """Repeats a call that has a short time-out, which a busy machine may pass."""

    def attempt():
        with contextlib.suppress(TimeoutError):
            return [call()]

    return until(attempt, "a call")[0]


def add_until_held_back(writer):
    """Returns how many rows the writer took, numbered from 0."""
    for number in range(100_000):
        try:
            writer.add({"n": number})
        except TimeoutError as error:
            assert "to make room" in str(error)
            return number + 1
    raise AssertionError("the writer was never held back")


def test_a_reader_waits_for_the_warm_up_and_says_for_what(server):
    buffer = server.new("warm")
    write(server.address, buffer, range(49))
    with Reader(server.address, buffer=buffer, batch_size=4, timeout_seconds=SOON) as reader:
        with pytest.raises(TimeoutError, match=f"{buffer} at .* the 50 rows of its warm-up"):
            reader.sample()
        write(server.address, buffer, [49])
        assert len(patiently(lambda: read(reader))) == 4


def test_a_full_queue_holds_its_writer_back_and_drops_nothing(server):
    buffer = server.new("queue")
    with (
        Writer(server.address, buffer=buffer, flush_interval=10, timeout_seconds=SOON) as writer,
        Reader(server.address, buffer=buffer, batch_size=1) as reader,
    ):
        taken = add_until_held_back(writer)
        assert 100 <= length(server.address, buffer) < 110
        assert taken < 200
        with pytest.raises(TimeoutError, match="full queue"):
            writer.flush()
        assert read(reader, taken) == list(range(taken))


def test_many_writers_and_readers_pass_each_row_through_a_queue_once_and_in_order(server):
    buffer = server.new("queue")

    def read_half():
        with Reader(server.address, buffer=buffer, batch_size=100) as reader:
            return read(reader, batches=15)

    with concurrent.futures.ThreadPoolExecutor(5) as threads:
        writes = [
            threads.submit(write, server.address, buffer, range(first, first + 1000))
            for first in (0, 1000, 2000)
        ]
        numbers = read_half() + read_half()
        for future in writes:
            future.result()
    for first in (0, 1000, 2000):
        own = range(first, first + 1000)
        assert [number for number in numbers if number in own] == list(own)


def test_a_queue_gives_rollouts_that_span_messages_each_once(server):
    buffer = server.new("queue")
    with Writer(server.address, buffer=buffer, envs=2, flush_interval=3) as writer:
        for step in range(12):
            writer.add({"n": np.array([step, 100 + step])}, last=step == 5)
    options = {"sequence_length": 4, "stride": 4, "episodes": "across"}
    with Reader(server.address, buffer=buffer, batch_size=6, **options) as reader:
        sequences = read(reader)
    assert sequences == [list(range(first, first + 4)) for first in (0, 100, 4, 104, 8, 108)]


@pytest.mark.parametrize("sequence_length", [1, 3])
def test_readers_that_come_and_go_leave_in_a_queue_all_that_they_did_not_hand_out(
    server, sequence_length
):
    queue = {"address": server.address, "buffer": server.new("queue")}
    with Writer(**queue, flush_interval=7) as writer:
        for number in range(30):
            writer.add({"n": number})
    queue["sequence_length"] = sequence_length
    with (
        Reader(**queue, batch_size=50, timeout_seconds=SOON) as greedy,
        pytest.raises(TimeoutError),
    ):
        greedy.sample()
    sequences = []
    for batch_size in (1, 9, 2, 5, 14 - sequence_length):
        with Reader(**queue, batch_size=batch_size) as reader:
            sequences += read(reader)
    firsts = range(31 - sequence_length)
    assert sequences == [list(range(first, first + sequence_length)) for first in firsts]


def test_a_reader_cannot_put_cleared_rows_back_and_says_that_they_were_never_read(server, caplog):
    buffer = server.new("queue")
    write(server.address, buffer, range(10))
    with Buffer(server.address, name=buffer) as queue:
        with Reader(server.address, buffer=buffer, batch_size=4) as reader:
            reader.sample()
            queue.clear()
        assert len(queue) == 0
    assert f"6 sequences taken from {buffer} were never read" in caplog.text


def test_a_stalled_buffer_stalls_no_other(server):
    queue = server.new("queue")
    other = server.new()
    with Writer(server.address, buffer=queue, timeout_seconds=SOON) as stalled:
        taken = add_until_held_back(stalled)
        write(server.address, other, range(20))
        assert sampled(server.address, other) == set(range(20))
        with Reader(server.address, buffer=queue, batch_size=taken) as reader:
            assert read(reader) == list(range(taken))


def test_a_ratio_holds_back_a_reader_that_is_ahead(server):
    buffer = server.new("ratio")
    write(server.address, buffer, range(30))  # Ten rows past the warm-up are worth 40 samples.
    with Reader(server.address, buffer=buffer, batch_size=10, timeout_seconds=SOON) as reader:
        for _ in range((40 + 200) // 10):
            patiently(reader.sample)
        with pytest.raises(TimeoutError, match="samples_per_insert"):
            reader.sample()
        write(server.address, buffer, range(5))
        for _ in range(2):
            patiently(reader.sample)
        with pytest.raises(TimeoutError):
            reader.sample()


def test_a_ratio_holds_back_a_writer_that_is_ahead(server):
    buffer = server.new("ratio")
    with (
        Writer(server.address, buffer=buffer, flush_interval=5, timeout_seconds=SOON) as writer,
        Reader(server.address, buffer=buffer, batch_size=4) as reader,
    ):
        taken = add_until_held_back(writer)
        assert 70 <= length(server.address, buffer) < 75  # The warm-up, and 200 samples' worth.
        read(reader, batches=taken - 20)
        patiently(writer.flush)
        assert length(server.address, buffer) == taken


def test_a_batch_and_a_message_that_are_larger_than_the_slack_do_not_deadlock(server):
    buffer = server.new("ratio")
    with (
        concurrent.futures.ThreadPoolExecutor(1) as threads,
        Reader(server.address, buffer=buffer, batch_size=1000) as reader,
    ):
        writing = threads.submit(write, server.address, buffer, range(1020))
        assert len(list(itertools.islice(reader, 4))) == 4
        writing.result()
    with Buffer(server.address, name=buffer) as handle:
        assert handle.stats()["total_rows"] == 1020


def test_a_ratio_lets_writers_go_on_until_some_environment_has_a_whole_sequence(server):
    place = {"address": server.address, "buffer": server.new("ratio")}
    with (
        Writer(**place, envs=100) as writer,  # Its first call uses up the warm-up and the slack.
        Reader(**place, batch_size=1000, sequence_length=4) as reader,
    ):
        writer.add({"n": np.full(100, 0)})
        writer.flush()
        with concurrent.futures.ThreadPoolExecutor(1) as threads:
            sampling = threads.submit(read, reader)
            for number in (1, 2, 3):
                writer.add({"n": np.full(100, number)})
            assert sampling.result() == [[0, 1, 2, 3]] * 1000
