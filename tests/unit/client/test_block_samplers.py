"""How blocks are taken from a read-once table's shards, with lists in place of servers."""

import types

import pytest

from sluice_client.errors import Unavailable
from sluice_client.network.read_once_fetcher import ReadOnceFetcher, TableStatus
from sluice_client.reading.block_samplers import (
    ReadOnceSampler,
    blocks_per_fetch,
)
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, Layout
from tests.support.wire_examples import NUMBERED, as_chunk, numbered_blocks

BLOCK_FORMAT = BlockFormat(NUMBERED, context=0, length=1)  # So a block is known by its one number.


class ListShard:
    """Answers a `Connection`'s calls from a list of blocks."""

    address = "a list"

    def __init__(self, size, env=0):
        self.chunks = [as_chunk(block) for block in numbered_blocks(BLOCK_FORMAT, [1] * size, env)]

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


@pytest.mark.parametrize(("row_bytes", "expected"), [(8, 256), (10 << 20, 12), (200 << 20, 1)])
def test_a_fetch_is_256_blocks_or_what_fits_in_128_mib_and_at_least_one(row_bytes, expected):
    layout = Layout("trajectory", (Field(("pixels",), "uint8", (row_bytes,)),))
    assert blocks_per_fetch(BlockFormat(layout, context=0, length=1)) == expected


def test_an_empty_table_gives_no_blocks():
    assert ReadOnceSampler(ListShards(ListShard(0)), BLOCK_FORMAT).fetch() is None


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
