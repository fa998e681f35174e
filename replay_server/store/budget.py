"""Divides a server's memory between its table of blocks and the rows that wait to join it.

A row is one time step of one environment, and a block is a run of rows, stored as one item. The
capacity is in steps, which alone bounds nothing: a block that is mostly padding takes more memory
for each step, and every environment has rows waiting in an open block. So both have a byte limit.
"""

from typing import NamedTuple

from sluice_client.wire.blocks import BlockFormat
from sluice_core.replay_spec import BufferSpec

from . import sizing

_USUAL_OPEN_BYTES = 512e6
_USUAL_OPEN_BYTES_ON_DISK = 256e6  # The store holds a compressed copy of these rows too.
_LEAST_OPEN_BYTES = 128e6  # `sizing.PROCESS_BYTES` has room for this.
_OPEN_BYTES_PER_TABLE_BYTE = 1 / 4  # A large table is usually fed by many environments.
_OPEN_SHARE_OF_UNCHECKED_MEMORY = 1 / 8
_ROWS_PER_STEP = 2  # At most, since every episode has one reset row.
_COLUMN_OVERHEAD_BYTES = 400


class Budget(NamedTuple):
    """The most memory that open blocks may take, and the most that stored blocks may."""

    open_block_bytes: int
    table_bytes: int


def divide(buffer: BufferSpec, block_format: BlockFormat, usable_bytes: float) -> Budget:
    """The limits for a buffer in a process that may use `usable_bytes`.

    They follow from the buffer's settings, and are lower only where that memory could not hold
    them. A table that fits in it with full blocks is never kept from its capacity.
    """
    open_bytes = _open_block_bytes(buffer, block_format, usable_bytes)
    table_bytes = _table_bytes(buffer, block_format, usable_bytes, open_bytes)
    return Budget(round(open_bytes), round(table_bytes))


def open_block_bytes_on_disk(buffer: BufferSpec) -> int:
    """The limit for the open blocks of a buffer on disk, whose stored blocks take no memory."""
    if buffer.open_blocks_mb is None:
        return round(_USUAL_OPEN_BYTES_ON_DISK)
    return round(buffer.open_blocks_mb * 1e6)


def block_overhead_bytes(block_format: BlockFormat) -> int:
    """What Reverb and the ledger take for a block, besides its compressed rows."""
    return max(sizing.BLOCK_OVERHEAD_BYTES, _COLUMN_OVERHEAD_BYTES * len(block_format.fields))


def _open_block_bytes(buffer: BufferSpec, block_format: BlockFormat, usable_bytes: float) -> float:
    if buffer.open_blocks_mb is not None:
        return buffer.open_blocks_mb * 1e6
    peak_bytes = sizing.table_bytes(buffer.peak_steps, block_format)
    spare_bytes = usable_bytes - sizing.PROCESS_BYTES - peak_bytes
    wanted = max(_USUAL_OPEN_BYTES, peak_bytes * _OPEN_BYTES_PER_TABLE_BYTE)
    if spare_bytes >= 0:
        affordable = spare_bytes / 2
    else:  # The rows are expected to compress.
        affordable = usable_bytes * _OPEN_SHARE_OF_UNCHECKED_MEMORY
    return max(min(wanted, affordable), _LEAST_OPEN_BYTES)


def _table_bytes(
    buffer: BufferSpec, block_format: BlockFormat, usable_bytes: float, open_bytes: float
) -> float:
    peak_bytes = sizing.table_bytes(buffer.peak_steps, block_format)
    full_bytes = sizing.table_bytes(buffer.capacity_steps, block_format)
    free_bytes = usable_bytes - sizing.PROCESS_BYTES
    wanted = _ROWS_PER_STEP * full_bytes + max(open_bytes, _USUAL_OPEN_BYTES)
    # The larger the writers that are let in, the larger their messages under way.
    affordable = (free_bytes - 2 * open_bytes) / sizing.ALLOCATOR_FACTOR
    least = peak_bytes if peak_bytes <= free_bytes else usable_bytes / 2
    return max(min(wanted, affordable), least)
