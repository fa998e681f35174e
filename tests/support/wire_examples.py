"""Blocks and server states that are built directly, for tests of the client that have no server."""

import struct

import numpy as np
from hypothesis import strategies as st

from sluice_client.wire import chunks, reverb_protocol
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.wire.state import ServerState

# A row holds only a number, which is one more than that of the row before it.
NUMBERED = Layout("trajectory", (Field(("number",), "int64"),))
NUMBERS_PER_ENV = 10_000


def cut(block_format, columns, source=0, own_rows=None):
    """Cuts one environment's columns into blocks, as docs/formats.md describes them.

    `own_rows` is how many rows each block owns. By default all but the last are full.
    """
    row_count = len(columns[KIND])
    if own_rows is None:
        firsts = range(0, row_count, block_format.length)
        own_rows = [min(block_format.length, row_count - first) for first in firsts]
    result = []
    first = 0
    for count in own_rows:
        block = {
            f.name: np.zeros((block_format.rows, *f.shape), f.dtype) for f in block_format.fields
        }
        block[INDEX][:] = PADDING
        block[KIND][:] = RowKind.IDLE
        block[SOURCE][:] = source
        block[CONTEXT][: block_format.context] = True
        for index in range(max(first - block_format.context, 0), first + count):
            position = block_format.context + index - first
            block[INDEX][position] = index
            for name, column in columns.items():
                block[name][position] = column[index]
        result.append(block)
        first += count
    return result


def numbered_blocks(block_format, own_rows, env=0):
    """Blocks of `NUMBERED` rows, whose numbers start at `env * NUMBERS_PER_ENV`."""
    row_count = sum(own_rows)
    columns = {
        KIND: np.full(row_count, RowKind.STEP),
        "number": env * NUMBERS_PER_ENV + np.arange(row_count),
    }
    return cut(block_format, columns, env, own_rows)


@st.composite
def numbered_tables(draw):
    """A block format, a window's length, blocks in any order, and every window that they hold."""
    window_rows = draw(st.integers(1, 4))
    context = window_rows - 1 + draw(st.integers(0, 2))
    block_format = BlockFormat(NUMBERED, context, length=draw(st.integers(1, 6)))
    block_sizes = st.lists(st.integers(1, block_format.length), min_size=1, max_size=4)
    table = []
    windows = []
    for env, own_rows in enumerate(draw(st.lists(block_sizes, min_size=1, max_size=3))):
        table += numbered_blocks(block_format, own_rows, env)
        for index in range(sum(own_rows) - window_rows + 1):
            first = env * NUMBERS_PER_ENV + index
            windows.append(tuple(range(first, first + window_rows)))
    return block_format, window_rows, draw(st.permutations(table)), windows


def end_to_end(table):
    """Joins a list of blocks into one set of columns."""
    return {name: np.concatenate([block[name] for block in table]) for name in table[0]}


def as_chunk(block):
    """A block as Reverb sends it."""
    chunk = reverb_protocol.Chunk()
    chunks.fill_chunk(chunk, [block[name] for name in sorted(block)])
    return chunk


def windows_of(batch):
    """The numbers in each window of a batch of `NUMBERED` rows."""
    return [tuple(window) for window in batch["number"].tolist()]


def server_state(**changes):
    """The state of an idle server with a run folder."""
    fields = {
        "run_id": "first-run",
        "server_id": 1,
        "settings": {},
        "block_format": BlockFormat(NUMBERED, context=1, length=4),
        "longest_sequence": 2,
        "read_once": False,
        "prioritized": False,
        "capacity_steps": 100,
        "table_steps": {"training_table": 0},
        "table_bytes": {"training_table": 0},
        "memory_bytes": 0,
        "total_steps": 0,
        "durable_steps": 0,
        "writers": {},
        "stopping": False,
    }
    return ServerState(**fields | changes)


def block_priorities_of_release_0_1(keys, priorities):
    """The update with which a reader of release 0.1 gives whole blocks their priorities."""
    pairs = zip(keys, priorities, strict=True)
    return b"SLCP\x01\x00" + b"".join(struct.pack("<qd", *pair) for pair in pairs)
