"""How blocks are chosen from a table's shards, with lists of chunks in place of servers."""

import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import Unavailable
from sluice_client.network.read_once_fetcher import ReadOnceFetcher, TableStatus
from sluice_client.reading.block_samplers import (
    ReadOnceSampler,
    WithReplacementSampler,
    blocks_per_fetch,
    draws_per_shard,
)
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, Layout
from tests.support.wire_examples import NUMBERED, NUMBERS_PER_ENV, as_chunk, numbered_blocks

BLOCK_FORMAT = BlockFormat(NUMBERED, context=0, length=1)  # So a block is known by its one number.


class ListShard:
    """Answers a `Connection`'s calls from a list of blocks."""

    address = "a list"

    def __init__(self, size, env=0, probabilities=None):
        self.chunks = [as_chunk(block) for block in numbered_blocks(BLOCK_FORMAT, [1] * size, env)]
        self._probabilities = probabilities or [1 / size for _ in range(size)]

    def draw(self, table, count, timeout_seconds):
        for draw in range(count):
            position = draw % len(self.chunks)
            yield self.chunks[position], self._probabilities[position]

    def table_status(self, table):
        return TableStatus(len(self.chunks), b"")

    def fetcher(self, table):
        return ReadOnceFetcher(
            self.address,
            lambda: self.table_status(table),
            lambda count: [self.chunks.pop(0) for _ in range(count)],
        )


class ListShards:
    """Stands in for a `WatchedTable` and its `Shards`."""

    name = "table"

    def __init__(self, *connections, down=()):
        self.connections = [*connections, *down]
        self.shards = self
        self._up = connections

    def sizes(self):
        return {shard: len(shard.chunks) for shard in self._up}

    def each(self, call, among=None):
        return {shard: call(shard) for shard in among or self._up}


def sampling_sampler(*shards):
    return WithReplacementSampler(ListShards(*shards), BLOCK_FORMAT, np.random.default_rng(0))


@pytest.mark.parametrize(("row_bytes", "expected"), [(8, 256), (10 << 20, 12), (200 << 20, 1)])
def test_a_fetch_is_256_blocks_or_what_fits_in_128_mib_and_at_least_one(row_bytes, expected):
    layout = Layout("trajectory", (Field(("pixels",), "uint8", (row_bytes,)),))
    assert blocks_per_fetch(BlockFormat(layout, context=0, length=1)) == expected


@settings(max_examples=40)
@given(sizes=st.lists(st.integers(0, 200), min_size=1).filter(any), most=st.integers(1, 256))
def test_draws_are_at_most_twice_the_table_and_none_goes_to_an_empty_shard(sizes, most):
    draws = draws_per_shard(sizes, most, np.random.default_rng(0))
    assert sum(draws) == min(most, 2 * sum(sizes))
    assert all(count == 0 for count, size in zip(draws, sizes, strict=True) if size == 0)


def test_shards_are_drawn_from_in_proportion_to_their_sizes():
    sampler = sampling_sampler(ListShard(15, env=0), ListShard(0, env=1), ListShard(135, env=2))
    envs = np.concatenate([sampler.fetch().rows["number"] // NUMBERS_PER_ENV for _ in range(20)])
    assert np.bincount(envs) / len(envs) == pytest.approx([0.1, 0, 0.9], abs=0.015)


def test_an_empty_table_gives_no_blocks():
    assert sampling_sampler(ListShard(0)).fetch() is None
    assert ReadOnceSampler(ListShards(ListShard(0)), BLOCK_FORMAT).fetch() is None


def test_a_table_that_is_emptied_between_counting_and_drawing_gives_no_blocks():
    shard = ListShard(3)
    shard.draw = lambda table, count, timeout_seconds: []
    assert sampling_sampler(shard).fetch() is None


def test_a_blocks_probability_is_relative_to_uniform_sampling_of_its_own_shard():
    prioritized = ListShard(2, env=0, probabilities=[0.25, 0.75])
    uniform = ListShard(4, env=1)
    numbers = [0, 1, 10_000, 10_001, 10_002, 10_003]
    chunks = dict(zip(numbers, prioritized.chunks + uniform.chunks, strict=True))
    sampler = sampling_sampler(prioritized, uniform)
    for _ in range(3):
        fetched = sampler.fetch()
        drawn = fetched.rows["number"].tolist()
        assert fetched.keys == [chunks[number].key for number in drawn]
        assert fetched.relative_probabilities == [{0: 0.5, 1: 1.5}.get(n, 1) for n in drawn]


def test_a_read_once_table_gives_each_block_once_and_its_shards_share_the_limit():
    shards = ListShards(ListShard(150, env=0), ListShard(3, env=1))
    sampler = ReadOnceSampler(shards, BLOCK_FORMAT)

    fetches = [fetched.rows["number"].tolist() for fetched in iter(sampler.fetch, None)]

    assert fetches == [[*range(128), 10_000, 10_001, 10_002], [*range(128, 150)]]


def test_a_read_once_table_does_not_count_as_empty_while_a_shard_is_down():
    sampler = ReadOnceSampler(ListShards(ListShard(1), down=[ListShard(1)]), BLOCK_FORMAT)
    assert sampler.fetch().rows["number"].tolist() == [0]
    with pytest.raises(Unavailable, match="The shard at a list may hold more"):
        sampler.fetch()


def test_ctrl_c_during_the_wait_for_one_shard_keeps_what_another_gave():
    def interrupt(most):
        raise KeyboardInterrupt

    slow = ListShard(1)
    slow.fetcher = lambda table: types.SimpleNamespace(take=interrupt, take_arrived=list)
    sampler = ReadOnceSampler(ListShards(ListShard(2), slow), BLOCK_FORMAT)
    with pytest.raises(KeyboardInterrupt):
        sampler.fetch()
    assert sampler.fetch().rows["number"].tolist() == [0, 1]


def test_a_tiny_table_gets_the_draws_that_a_batch_wants_but_never_over_the_most():
    rng = np.random.default_rng(0)
    assert [draws_per_shard([1], 256, rng, wanted) for wanted in (0, 50, 999)] == [[2], [50], [256]]
