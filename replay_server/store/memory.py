"""Works out whether a buffer will fit in memory, since Reverb has no limit in bytes."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Layout
from sluice_client.wire.message import MAX_MESSAGE_BYTES
from sluice_core.replay_spec import BufferSpec

_PROCESS_BYTES = 500e6  # An idle server takes 100 MB. The rest is for messages under way.
_BLOCK_OVERHEAD_BYTES = 4000
_ALLOCATOR_FACTOR = 1.15


def plan_blocks(buffer: BufferSpec, layout: Layout) -> BlockFormat:
    """Chooses the format of the buffer's blocks, for rows of this layout.

    Raises:
        ConfigError: One block would be too large to send, or all of them too large for memory.
    """
    blocks = BlockFormat(
        layout,
        context=buffer.context_rows,
        length=buffer.choose_block_length(layout.row_bytes),
        frame_stack=buffer.frame_stack,
    )
    if blocks.nbytes > MAX_MESSAGE_BYTES:
        raise ConfigError(
            f"A block of {blocks.rows} rows would take {blocks.nbytes} bytes, and the limit is "
            f"{MAX_MESSAGE_BYTES}. Lower replay.block_length or replay.sequence_length."
        )
    needed = estimate_bytes(buffer, blocks)
    limit, limited_by = limit_bytes()
    if buffer.check_memory and needed > limit:
        raise ConfigError(
            f"{buffer.peak_steps_key} needs an estimated {needed / 1e9:.1f} GB of memory at "
            f"{layout.row_bytes} bytes a step, but {limited_by} {limit / 1e9:.1f} GB. Lower it or, "
            "if the observations compress well, set replay.check_memory to false."
        )
    return blocks


def estimate_bytes(buffer: BufferSpec, blocks: BlockFormat) -> float:
    """The memory that a server needs when the buffer is at its fullest, if no row compresses."""
    block_count = math.ceil(buffer.peak_steps / blocks.length)
    block_bytes = blocks.nbytes * _ALLOCATOR_FACTOR + _BLOCK_OVERHEAD_BYTES
    return _PROCESS_BYTES + block_count * block_bytes


def limit_bytes(root: Path = Path("/")) -> tuple[int, str]:
    """The memory that this process may use: the machine's, or a control group's lower limit.

    Args:
        root: The folder that holds `proc` and `sys`.

    Returns:
        The bytes, and the words that introduce them in a message, such as "this machine has".
    """
    machine_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [(machine_bytes, "this machine has")]
    limits += [(limit, "this container is limited to") for limit in _control_group_limits(root)]
    return min(limits)


def resident_bytes() -> int:
    """The memory that this process occupies."""
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE")


def _control_group_limits(root: Path) -> Iterator[int]:
    """Yields the memory limit of each control group that this process is in, at any depth."""
    for line in _read_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, group_name = line.split(":", 2)
        if controllers == "":  # Version 2 of control groups.
            file_name = "memory.max"
        elif "memory" in controllers.split(","):
            file_name = "memory.limit_in_bytes"
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for folder in (group, *group.parents):
            text = _read_or_empty(root / "sys/fs/cgroup" / controllers / folder / file_name).strip()
            if text.isdecimal():
                yield int(text)


def _read_or_empty(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
