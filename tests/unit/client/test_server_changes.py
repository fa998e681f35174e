"""Which changes to a restarted server a reader notices, and which it can go on with."""

import pytest

from sluice_client.errors import DataError
from sluice_client.network.read_once_fetcher import TableStatus
from sluice_client.network.shards import Shards
from sluice_client.reading import watched_table
from sluice_client.reading.decoding import decode
from sluice_client.reading.server_changes import describe_change
from sluice_client.reading.watched_table import ServerChanged, WatchedTable
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, Layout
from tests.support.wire_examples import NUMBERED, as_chunk, numbered_blocks, server_state

RENAMED = Layout("trajectory", (Field(("count",), "int64"),))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"table_steps": {}}, "replay.feed_normalization_table is now false"),
        ({"longest_sequence": 1}, "replay.sequence_length is now 1"),
        ({"read_once": True}, "replay.read_once is now true"),
        ({"prioritized": True}, "replay.prioritized is now true"),
        ({"block_format": BlockFormat(NUMBERED, 3, 4, frame_stack=3)}, "a stack of 3 frames"),
        ({"block_format": BlockFormat(RENAMED, 1, 4)}, "count is absent here"),
    ],
)
def test_a_change_that_would_alter_the_batches_is_named(changes, expected):
    assert expected in describe_change(server_state(), server_state(**changes), "training_table", 2)


@pytest.mark.parametrize("block_format", [None, BlockFormat(NUMBERED, context=9, length=3)])
def test_blocks_of_another_length_are_no_change(block_format):
    now = server_state(block_format=block_format, longest_sequence=9)
    assert describe_change(server_state(), now, "training_table", 2) is None


def test_a_servers_state_is_read_once_for_each_start_and_not_before_it_has_restored(
    monkeypatch, port
):
    starts = iter([b"a", b"a", b"b", b"b", b"b"])
    states = iter(
        [server_state(), None, server_state(block_format=None), server_state(read_once=True)]
    )
    monkeypatch.setattr(watched_table.control, "read_server", lambda _: next(states))
    with Shards([f"127.0.0.1:{port}"]) as shards:
        (shard,) = shards.connections
        shard.table_status = lambda _: TableStatus(7, next(starts))
        table = WatchedTable(shards, "training_table", lambda state: not state.read_once)
        assert table.sizes() == table.sizes() == {shard: 7}
        with pytest.raises(ServerChanged, match="is restoring"):
            table.sizes()
        assert table.sizes() == {shard: 0}
        with pytest.raises(ServerChanged, match="has restarted"):
            table.sizes()


@pytest.mark.parametrize("length", [2, 8])
def test_a_block_of_another_length_is_a_data_error(length):
    (block,) = numbered_blocks(BlockFormat(NUMBERED, 1, length), [2])
    with pytest.raises(DataError, match="not a Sluice block"):
        decode(BlockFormat(NUMBERED, 1, 4), [as_chunk(block)])
