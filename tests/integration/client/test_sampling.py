"""What a `Reader` draws from real servers: how even, varied and fresh it is, and how old."""

import time

import numpy as np
import pytest

from sluice_client import Buffer, Reader, Writer
from tests.support.client_rows import read, write
from tests.support.server_command import server_with_storage

PLAIN = {"capacity_steps": 200_000, "sequence_length": 2}
BUFFERS = {
    "plain": PLAIN,
    "prioritized": PLAIN | {"prioritized": True},
    "episodes": PLAIN | {"max_episode_steps": 10},
    "recent": PLAIN | {"newest_steps": 2000},
}
# A buffer for each size of row, with its number of rows. Zeros take little room on the server.
ROW_COUNTS = {100: 100_000, 7_000: 20_000, 150_000: 4_000, 1_000_000: 1_500}
SIZED = {
    f"rows{row_bytes}": PLAIN | {"capacity_steps": count} for row_bytes, count in ROW_COUNTS.items()
}


@pytest.fixture(scope="module", params=["memory", pytest.param("disk", marks=pytest.mark.long)])
def servers(request):
    with (
        server_with_storage(request.param, **BUFFERS, **SIZED) as first,
        server_with_storage(request.param, **BUFFERS) as second,
    ):
        yield [first.address, second.address]


@pytest.fixture
def shards(servers):
    for name in BUFFERS:
        with Buffer(servers, name=name) as buffer:
            buffer.clear()
    return servers


@pytest.fixture
def address(shards):
    return shards[0]


def stretches(numbers):
    return len(set(np.asarray(numbers) // 64))


def independent_stretches(row_count, batch_size):
    """The mean number of different stretches that a plain buffer's batch has."""
    batches = np.random.default_rng(0).integers(row_count, size=(200, batch_size))
    return np.mean([stretches(batch) for batch in batches])


@pytest.mark.parametrize(
    "row_bytes",
    [
        pytest.param(size, marks=[pytest.mark.long] if size == max(ROW_COUNTS) else [])
        for size in ROW_COUNTS
    ],
)
def test_batches_are_nearly_as_varied_as_independent_draws_at_every_row_size(address, row_bytes):
    name = f"rows{row_bytes}"
    row_count = ROW_COUNTS[row_bytes]
    with Writer(address, buffer=name) as writer:
        for numbers in np.arange(row_count).reshape(50, -1):
            writer.extend({"n": numbers, "pixels": np.zeros((len(numbers), row_bytes), np.uint8)})
    for batch_size, batches in [(16, 80), (64, 20)]:  # Several fetches, as one varies much.
        with Reader(address, buffer=name, batch_size=batch_size) as reader:
            found = np.mean([stretches(read(reader)) for _ in range(batches)])
        assert found >= 0.8 * independent_stretches(row_count, batch_size)


@pytest.mark.parametrize("buffer", ["plain", "prioritized"])
def test_even_the_first_batch_is_varied_when_blocks_are_short(address, buffer):
    numbers = np.arange(8 * 2000).reshape(2000, 8).T
    with Writer(address, buffer=buffer, envs=2000) as writer:
        writer.extend({"n": numbers})
    with Reader(address, buffer=buffer, batch_size=256) as reader:
        envs = np.array(read(reader)) // 8
    assert len(set(envs)) >= 0.8 * 2000 * (1 - np.exp(-256 / 2000))


def test_rows_in_short_blocks_and_on_a_small_shard_are_as_likely_as_others(shards):
    write(shards[0], "plain", range(40_000))
    with Writer(shards[1], buffer="plain", envs=200) as writer:
        writer.extend({"n": np.arange(40_000, 42_000).reshape(10, 200)})
    with Reader(shards, buffer="plain", batch_size=256) as reader:
        numbers = np.array(read(reader, 3000))
    assert (numbers >= 40_000).mean() == pytest.approx(2 / 42, rel=0.1)


def test_a_small_buffer_is_drawn_from_exactly_as_a_plain_one_is(address):
    write(address, "plain", range(500))
    with Reader(address, buffer="plain", batch_size=256, seed=0) as reader:
        counts = np.bincount(read(reader, 70))
    chi_squared = counts.var() / counts.mean()  # For each degree of freedom.
    assert 0.7 < chi_squared < 1.3


@pytest.mark.parametrize("buffer", ["plain", "prioritized"])
def test_flushed_steps_show_within_100_batches(address, buffer):
    write(address, buffer, range(50_000))
    with Reader(address, buffer=buffer, batch_size=32) as reader:
        read(reader)
        write(address, buffer, range(50_000, 70_000))
        assert max(read(reader, 100)) >= 50_000


def test_steps_show_although_their_writer_has_not_flushed_and_their_block_is_not_full(address):
    with (
        Writer(address, buffer="plain", flush_interval=2) as writer,
        Reader(address, buffer="plain", batch_size=32, timeout_seconds=30) as reader,
    ):
        for number in range(2):
            writer.add({"n": number})
        assert set(read(reader)) == {0, 1}


@pytest.mark.parametrize("buffer", ["plain", "prioritized"])
@pytest.mark.parametrize(("batches", "seconds"), [(100, 0), (0, 1)])
def test_cleared_steps_stop_coming_after_100_batches_or_a_second(address, buffer, batches, seconds):
    write(address, buffer, range(50_000))
    with (
        Reader(address, buffer=buffer, batch_size=32) as reader,
        Buffer(address, name=buffer) as control,
    ):
        read(reader)
        control.clear()
        write(address, buffer, range(50_000, 50_100))
        read(reader, batches)
        time.sleep(seconds)
        assert min(read(reader, 100)) >= 50_000


@pytest.mark.parametrize(("rows_before", "expected"), [(3, {3, 6}), (2, {3, 6}), (4, {6})])
def test_after_a_clear_an_open_writers_episodes_come_unless_they_were_cut(
    address, rows_before, expected
):
    numbers = np.arange(9)
    is_last = numbers % 3 == 2
    with Writer(address, buffer="episodes") as writer, Buffer(address, name="episodes") as control:
        writer.extend({"n": numbers[:rows_before]}, is_last[:rows_before])
        writer.flush()
        control.clear()
        writer.extend({"n": numbers[rows_before:]}, is_last[rows_before:])
    with Reader(address, buffer="episodes", batch_size=100, episodes="whole") as reader:
        episodes = reader.sample().data["n"].tolist()
    assert set(map(tuple, episodes)) == {(first, first + 1, first + 2) for first in expected}


@pytest.mark.parametrize("buffer", ["plain", "prioritized"])
def test_a_samples_age_is_how_many_rows_came_after_it(address, buffer):
    with Writer(address, buffer=buffer, envs=4) as writer:
        writer.extend({"n": np.arange(4000).reshape(1000, 4)})
    with Reader(address, buffer=buffer, batch_size=500, sequence_length=2) as reader:
        batch = reader.sample()
    assert batch.age.tolist() == (3999 - batch.data["n"][:, 0]).tolist()


def test_a_step_keeps_its_key_and_no_other_has_it(shards):
    write(shards[0], "plain", range(300))
    write(shards[1], "plain", range(300, 600))
    with Reader(shards, buffer="plain", batch_size=20_000) as reader:
        batch = reader.sample()
    pairs = set(zip(batch.data["n"].tolist(), batch.key.tolist(), strict=True))
    assert len(pairs) == len(set(batch.key.tolist())) == len(set(batch.data["n"].tolist()))


@pytest.mark.parametrize("buffer", ["plain", "prioritized", "recent"])
def test_a_reader_of_the_newest_steps_gets_all_of_those_and_no_other(address, buffer):
    write(address, buffer, range(5000))
    with Reader(address, buffer=buffer, batch_size=10_000, newest=1000) as reader:
        assert set(read(reader, 4)) == set(range(4000, 5000))
        write(address, buffer, range(5000, 5500))
        time.sleep(1)
        assert set(read(reader, 4)) == set(range(4500, 5500))


def test_the_weights_of_the_newest_steps_undo_their_priorities_among_themselves(address):
    numbers = np.arange(2000)
    with Writer(address, buffer="prioritized") as writer:
        writer.extend({"n": numbers}, priority=np.where(numbers < 1000, 1.0, 50 + numbers % 2 * 50))
    with Reader(address, buffer="prioritized", batch_size=5000, newest=500) as reader:
        batch = reader.sample()
    assert batch.weight.mean() == pytest.approx(1, abs=0.02)
    assert np.average(batch.data["n"] % 2, weights=batch.weight) == pytest.approx(0.5, abs=0.04)


def test_each_shard_gives_an_equal_part_of_the_newest_steps(shards):
    write(shards[0], "recent", range(5000))
    write(shards[1], "recent", range(10_000, 11_000))
    with Reader(shards, buffer="recent", batch_size=1000, newest=400) as reader:
        assert set(read(reader, 150)) == {*range(4800, 5000), *range(10_800, 11_000)}


@pytest.mark.parametrize(("buffer", "is_slow"), [("plain", True), ("recent", False)])
def test_a_reader_of_a_tiny_share_is_told_what_makes_it_fast(address, caplog, buffer, is_slow):
    write(address, buffer, range(150_000))
    with Reader(address, buffer=buffer, batch_size=256, newest=100) as reader:
        assert min(read(reader)) >= 149_900
    assert (f"set replay.buffers.{buffer}.newest_steps" in caplog.text) == is_slow
