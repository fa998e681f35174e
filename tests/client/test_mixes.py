"""A `Reader` of several buffers, each with its share of every batch."""

import concurrent.futures
import itertools
import subprocess
import sys
import time

import numpy as np
import pytest

from sluice_client import FrameStack, Reader, Writer
from sluice_client.adapters._prefetcher import Prefetcher
from tests.support.client_rows import write
from tests.support.interrupts import signalled
from tests.support.server_command import PATIENCE_SECONDS, Server, server_with_storage, until

DEMO = 1_000_000  # The numbers of the second buffer's rows begin here.

EXITING_SCRIPT = """
import contextlib, multiprocessing, sys
from sluice_client import Reader, Writer

address, queue, empty = sys.argv[1:]
reader = Reader(address, buffer={queue: 0.5, empty: 0.5}, batch_size=4, timeout_seconds=1)
with contextlib.suppress(TimeoutError):
    reader.sample()

child = multiprocessing.get_context("fork").Process(target=reader.close)
child.start()
child.join(60)
sys.exit(child.exitcode)
"""


def halves(server, first, second, **arguments):
    arguments = {"batch_size": 4, "timeout_seconds": PATIENCE_SECONDS} | arguments
    return Reader(server.address, buffer={first: 0.5, second: 0.5}, **arguments)


def numbers(reader):
    return reader.sample().data["n"].tolist()


def next_in_queue(server, queue, count):
    with Reader(server.address, buffer=queue, batch_size=count, timeout_seconds=20) as reader:
        return numbers(reader)


def test_demonstrations_keep_their_share_after_a_capacity_of_new_steps(server):
    online, demos = server.new(), server.new()
    write(server.address, demos, DEMO + np.arange(20))
    write(server.address, online, np.arange(100))
    with Reader(server.address, buffer={online: 0.75, demos: 0.25}, batch_size=32) as reader:
        batches = [numbers(reader) for _ in range(50)]
        write(server.address, online, np.arange(100, 25_000))
        until(lambda: min(numbers(reader)) >= 14_000, "the old steps to go")
        batches += [numbers(reader) for _ in range(50)]
    drawn = np.array(batches)
    assert (drawn[:, :24] < DEMO).all()
    assert (drawn[:, 24:] >= DEMO).all()
    assert set(drawn[50:, 24:].flat) == set(DEMO + np.arange(20))


def test_sequences_keep_shares_that_do_not_divide_the_batch(server):
    online, demos = server.new(), server.new()
    write(server.address, online, np.arange(50))
    write(server.address, demos, DEMO + np.arange(50))
    shares = {online: 0.9, demos: 0.1}
    with Reader(server.address, buffer=shares, batch_size=3, sequence_length=2) as reader:
        drawn = np.array([numbers(reader) for _ in range(100)])
    assert drawn.shape == (100, 3, 2)
    assert (np.diff(drawn) == 1).all()
    assert (drawn[..., 0] >= DEMO).sum() == 30


def test_buffers_with_other_fields_are_refused_by_name(server):
    online, demos = server.new(), server.new()
    write(server.address, online, [0])
    with Writer(server.address, buffer=demos) as writer:
        writer.add({"n": np.float32(1)})
    problem = f"n is int64 .* in {online}, but float32 .* in {demos}"
    with halves(server, online, demos) as reader, pytest.raises(ValueError, match=problem):
        reader.sample()


def test_a_buffer_that_the_server_lacks_is_refused_at_once(server):
    with pytest.raises(ValueError, match="missing"):
        halves(server, server.new(), "missing")


def test_whole_episodes_of_stacked_frames_are_padded_to_the_longest_of_either_buffer():
    with Server(online={"max_episode_steps": 2}, demos={"max_episode_steps": 5}) as server:
        write(server.address, "online", [1, 2], last=[0, 1])
        write(server.address, "demos", [5, 6, 7], last=[0, 0, 1])
        stack = FrameStack(2, observation="n")
        arguments = {"batch_size": 2, "episodes": "whole", "transforms": [stack]}
        with halves(server, "online", "demos", **arguments) as reader:
            batch = reader.sample()
    assert batch.data["n"].tolist() == [[[1, 1], [1, 2], [0, 0]], [[5, 5], [5, 6], [6, 7]]]
    assert batch.mask.tolist() == [[True, True, False], [True, True, True]]
    assert batch.last.tolist() == [[False, True, False], [False, False, True]]


def test_priorities_reach_the_prioritized_buffer_and_leave_the_other_alone(server):
    online, demos = server.new("prioritized"), server.new()
    with Writer(server.address, buffer=online) as writer:
        writer.extend({"n": np.arange(2)}, priority=[1, 3])
    write(server.address, demos, DEMO + np.arange(2))
    with halves(server, online, demos, batch_size=2000) as reader:
        batch = reader.sample()
        assert np.mean(batch.data["n"][:1000]) == pytest.approx(0.75, abs=0.1)
        reader.update_priorities(batch.key[1000:], np.full(1000, 1e6))
        reader.update_priorities(batch.key, np.where(batch.data["n"] % 2, 1, 3))
        until(lambda: np.mean(numbers(reader)[:1000]) < 0.35, "the priorities to show")
        write(server.address, online, [2])  # It gets the highest priority of its own buffer.
        until(lambda: 2 in numbers(reader), "the new row")
        batches = [reader.sample() for _ in range(150)]
    drawn, weight = batches[-1].data["n"], batches[-1].weight
    assert np.bincount(drawn[:1000]) / 1000 == pytest.approx([3 / 7, 1 / 7, 3 / 7], abs=0.1)
    assert np.mean(drawn[1000:] - DEMO) == pytest.approx(0.5, abs=0.1)
    assert weight[:1000] == pytest.approx(np.where(drawn[:1000] == 1, 7 / 3, 7 / 9), rel=0.05)
    assert (weight[1000:] == 1).all()


def test_buffers_on_disk_keep_their_shares_and_their_own_priorities():
    plain = {"capacity_steps": 1000, "sequence_length": 1}
    prioritized = plain | {"prioritized": True, "priority_exponent": 1}
    with server_with_storage("disk", online=prioritized, demos=plain) as server:
        with Writer(server.address, buffer="online") as writer:
            writer.extend({"n": np.arange(2)}, priority=[1, 3])
        write(server.address, "demos", DEMO + np.arange(2))
        with halves(server, "online", "demos", batch_size=2000) as reader:
            batch = reader.sample()
            assert np.mean(batch.data["n"][:1000]) == pytest.approx(0.75, abs=0.1)
            reader.update_priorities(batch.key, np.where(batch.data["n"] % 2, 1, 3))
            until(lambda: np.mean(numbers(reader)[:1000]) < 0.35, "the priorities to show")
            assert np.mean(numbers(reader)[1000:]) - DEMO == pytest.approx(0.5, abs=0.1)


def test_each_of_two_prioritized_buffers_on_shards_takes_only_its_own_priorities():
    buffers = {key: {"prioritized": True, "priority_exponent": 1} for key in ["online", "demos"]}
    with Server(**buffers) as first, Server(**buffers) as second:
        for offset, shard in [(0, first), (4, second)]:
            write(shard.address, "online", offset + np.arange(4))
            write(shard.address, "demos", DEMO + offset + np.arange(4))
        shares = {"online": 0.5, "demos": 0.5}
        with Reader([first.address, second.address], buffer=shares, batch_size=400) as reader:

            def has_settled():
                batch = reader.sample()
                is_favoured = np.isin(batch.data["n"], [1, DEMO + 6])
                reader.update_priorities(batch.key, np.where(is_favoured, 1, 1e-9))
                return is_favoured.all()

            until(has_settled, "the priorities to show")
            assert numbers(reader) == [1] * 200 + [DEMO + 6] * 200


def test_priorities_for_a_mix_of_uniform_buffers_name_the_config_keys(server):
    online, demos = server.new(), server.new()
    problem = f"replay.buffers.{online}.prioritized or replay.buffers.{demos}.prioritized"
    with halves(server, online, demos) as reader, pytest.raises(ValueError, match=problem):
        reader.update_priorities([1 << 60], [1])


def test_a_time_out_names_the_empty_buffer_and_loses_no_row_of_the_other(server):
    queue, demos = server.new("queue"), server.new()
    write(server.address, queue, np.arange(4))
    with halves(server, queue, demos, timeout_seconds=1) as reader:
        for _ in range(2):
            with pytest.raises(TimeoutError, match=demos):
                reader.sample()
        write(server.address, demos, [DEMO])
        assert [numbers(reader), numbers(reader)] == [[0, 1, DEMO, DEMO], [2, 3, DEMO, DEMO]]


def test_ctrl_c_at_any_point_of_a_sample_loses_no_row_of_either_queue(server):
    first, second = server.new("queue"), server.new("queue")
    batches = []
    with (
        halves(server, first, second, batch_size=2) as reader,
        Writer(server.address, buffer=first) as first_writer,
        Writer(server.address, buffer=second) as second_writer,
    ):
        for point in itertools.count():
            if point % 50 == 0:
                for writer, offset in [(first_writer, 0), (second_writer, DEMO)]:
                    writer.extend({"n": offset + point + np.arange(50)})
                    writer.flush()
            if not signalled(lambda: batches.append(next(reader)), point):
                break
            batches.append(next(reader))
    assert point > 50
    expected = [[number, DEMO + number] for number in range(point + 1)]
    assert [batch.data["n"].tolist() for batch in batches] == expected


def test_threads_share_out_the_rows_of_two_queues(server):
    first, second = server.new("queue"), server.new("queue")
    write(server.address, first, np.arange(90))
    write(server.address, second, DEMO + np.arange(90))
    with (
        halves(server, first, second, batch_size=3) as reader,
        concurrent.futures.ThreadPoolExecutor(4) as threads,
    ):
        drawn = np.array(list(threads.map(lambda _: numbers(reader), range(60))))
    assert sorted(drawn.flat) == [*range(90), *range(DEMO, DEMO + 90)]
    assert set((drawn >= DEMO).sum(axis=1)) == {1, 2}


def test_closing_ends_a_wait_at_once_and_returns_the_unfinished_batch_to_its_queue(server):
    first, second = server.new("queue"), server.new("queue")
    write(server.address, first, np.arange(6))
    write(server.address, second, DEMO + np.arange(2))
    with Prefetcher(halves(server, first, second), move=lambda batch: batch) as reader:
        assert numbers(reader) == [0, 1, DEMO, DEMO + 1]
        time.sleep(0.5)  # Its thread takes the next rows of the first, and waits for the second.
        began = time.monotonic()
    assert time.monotonic() - began < 8
    assert next_in_queue(server, first, 4) == [2, 3, 4, 5]


def test_a_batch_that_was_read_ahead_goes_back_to_both_queues(server):
    first, second = server.new("queue"), server.new("queue")
    write(server.address, first, np.arange(6))
    write(server.address, second, DEMO + np.arange(6))
    with Prefetcher(halves(server, first, second, batch_size=3), lambda batch: batch) as reader:
        assert numbers(reader) == [0, 1, DEMO]
        time.sleep(0.5)  # Its thread takes the next batch.
    assert next_in_queue(server, first, 4) == [2, 3, 4, 5]
    assert next_in_queue(server, second, 5) == list(range(DEMO + 1, DEMO + 6))


def test_a_script_that_forks_and_never_closes_returns_its_unfinished_batch(server):
    queue = server.new("queue")
    write(server.address, queue, np.arange(4))
    command = [sys.executable, "-c", EXITING_SCRIPT, server.address, queue, server.new()]
    subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)
    assert next_in_queue(server, queue, 4) == [0, 1, 2, 3]
