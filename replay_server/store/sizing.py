"""Sizes a buffer's blocks, and works out whether they will fit in memory or on the disk.

Reverb has no limit in bytes, so this is checked before anything is stored. A block is a run of rows
(time steps of one environment), stored as one item.
"""

import math
import shutil
from pathlib import Path

import msgspec

from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Layout
from sluice_client.wire.message import MAX_MESSAGE_BYTES
from sluice_core.replay_spec import BufferSpec
from sluice_core.runs import storage

from ..process_memory import limit_bytes

PROCESS_BYTES = 500e6  # An idle server takes 100 MB. The rest is for messages under way.
BLOCK_OVERHEAD_BYTES = 4000
ALLOCATOR_FACTOR = 1.15

# What a buffer on disk keeps in memory.
_LISTED_BLOCK_BYTES = 300
_PRIORITIZED_BLOCK_BYTES = 600
_PRIORITIZED_ROW_BYTES = 16  # Its priority and a flag, and copies while they are saved.

_DISK_BYTES_PER_BLOCK_BYTE = 1.25  # Some blocks are short, and some rows are not steps.
_MOST_UNARCHIVED_SHARE = 1 / 4  # Of the capacity.
# The latest rows are there as messages and as blocks, and as many old ones wait to be evicted.
_COPIES_OF_UNARCHIVED_ROWS = 3


def plan_blocks(buffer: BufferSpec, layout: Layout) -> BlockFormat:
    """Chooses the format of the buffer's blocks, for rows of this layout.

    Raises:
        ConfigError: One block would be too large to send, or all of them too large for memory.
    """
    block_format = BlockFormat(
        layout,
        context=buffer.context_rows,
        length=buffer.choose_sampled_block_length(layout.row_bytes),
        frame_stack=buffer.frame_stack,
    )
    limit, limited_by = limit_bytes()
    if estimate_bytes(buffer, block_format) > limit:  # Longer blocks repeat fewer rows.
        longer = buffer.choose_block_length(layout.row_bytes)
        block_format = msgspec.structs.replace(block_format, length=longer)
    if block_format.nbytes > MAX_MESSAGE_BYTES:
        fix = (
            "Lower replay.block_length, or leave it unset."
            if block_format.length > 1
            else f"Lower {buffer.key('sequence_length')}, agent.n_step or env.frame_stack, "
            "or shrink rows."
        )
        raise ConfigError(
            f"A block of {block_format.rows} rows would take {block_format.nbytes} bytes, and the "
            f"limit is {MAX_MESSAGE_BYTES}. {fix}"
        )
    needed = estimate_bytes(buffer, block_format)
    if buffer.check_memory and needed > limit:
        beside = " with replay.open_blocks_mb" if buffer.open_blocks_mb else ""
        fix = "if the observations compress well, set replay.check_memory to false"
        if buffer.storage == "disk":
            fix = "if you know better, set replay.check_memory to false"
        elif not buffer.read_once:
            fix += f". Or set {buffer.key('storage')} to disk"
        raise ConfigError(
            f"{buffer.peak_steps_key}{beside} needs an estimated {needed / 1e9:.1f} GB of memory "
            f"at {layout.row_bytes} bytes a step, but {limited_by} {limit / 1e9:.1f} GB. Lower it "
            f"or, {fix}."
        )
    return block_format


def estimate_bytes(buffer: BufferSpec, block_format: BlockFormat) -> float:
    """The memory that a server needs when the buffer is at its fullest, if no row compresses."""
    asked_for_bytes = (buffer.open_blocks_mb or 0) * 1e6
    if buffer.storage == "disk":
        return PROCESS_BYTES + asked_for_bytes + _catalog_bytes(buffer, block_format)
    return PROCESS_BYTES + asked_for_bytes + table_bytes(buffer.peak_steps, block_format)


def most_unarchived_rows(capacity_steps: int, block_format: BlockFormat, open_bytes: int) -> int:
    """How many rows a buffer on disk may have as messages, given its memory for open blocks."""
    row_bytes = block_format.nbytes // block_format.rows
    return min(round(_MOST_UNARCHIVED_SHARE * capacity_steps), open_bytes // row_bytes)


def check_disk(
    buffer: BufferSpec, block_format: BlockFormat, open_bytes: int, folder: Path
) -> None:
    """Raises `ConfigError` if the full buffer would not fit in `folder`, if no row compressed."""
    unarchived_rows = most_unarchived_rows(buffer.capacity_steps, block_format, open_bytes)
    rows = buffer.capacity_steps + _COPIES_OF_UNARCHIVED_ROWS * unarchived_rows
    block_count = math.ceil(rows / block_format.length)
    needed = block_count * block_format.nbytes * _DISK_BYTES_PER_BLOCK_BYTE
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    available = shutil.disk_usage(existing).free
    if existing == folder:
        available += storage.folder_bytes(folder)
    if buffer.check_disk and needed > available:
        raise ConfigError(
            f"{buffer.key('capacity_steps')} needs an estimated {needed / 1e9:,.2f} GB of disk at "
            f"{block_format.layout.row_bytes} bytes a step, but {folder} has room for "
            f"{available / 1e9:,.2f} GB. Lower it, free some space or, if the observations "
            "compress well, set replay.check_disk to false."
        )


def _catalog_bytes(buffer: BufferSpec, block_format: BlockFormat) -> float:
    block_bytes = _LISTED_BLOCK_BYTES
    if buffer.prioritized:
        block_bytes += _PRIORITIZED_BLOCK_BYTES + _PRIORITIZED_ROW_BYTES * block_format.rows
    return math.ceil(buffer.capacity_steps / block_format.length) * block_bytes


def table_bytes(steps: int, block_format: BlockFormat) -> float:
    """The memory that so many steps take in full blocks, if no row compresses."""
    block_count = math.ceil(steps / block_format.length)
    return block_count * (block_format.nbytes * ALLOCATOR_FACTOR + BLOCK_OVERHEAD_BYTES)
