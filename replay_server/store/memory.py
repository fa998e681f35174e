"""Whether the block tables will fit in memory. Reverb has no cap in bytes."""

import math
import os
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Layout
from sluice_client.wire.message import MAX_MESSAGE_BYTES
from sluice_core.replay_spec import BufferSpec

_PROCESS_BYTES = 500e6  # An idle server takes 100 MB. The rest is for messages under way.
_BLOCK_OVERHEAD_BYTES = 4000
_ALLOCATOR_FACTOR = 1.15


def estimate_bytes(buffer: BufferSpec, blocks: BlockFormat) -> float:
    """With the tables full, if the rows do not compress."""
    steps = buffer.peak_steps
    count = math.ceil(steps / blocks.length)
    return _PROCESS_BYTES + count * (blocks.nbytes * _ALLOCATOR_FACTOR + _BLOCK_OVERHEAD_BYTES)


def limit_bytes(root: Path = Path("/")) -> tuple[int, str]:
    """The machine's memory or, if one is lower, the limit of a control group around us."""
    limits = [(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine has")]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                text = _read(root / "sys/fs/cgroup" / controllers / folder / file).strip()
                if text.isdecimal():
                    limits.append((int(text), "this container is limited to"))
    return min(limits)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def plan_blocks(buffer: BufferSpec, layout: Layout) -> BlockFormat:
    """The config's blocks for such rows, once they are known to fit."""
    blocks = BlockFormat(
        layout,
        buffer.context_rows,
        buffer.choose_block_length(layout.row_bytes),
        buffer.frame_stack,
    )
    if blocks.nbytes > MAX_MESSAGE_BYTES:
        raise ConfigError(
            f"A block of {blocks.rows} rows would take {blocks.nbytes} bytes, and the limit is "
            f"{MAX_MESSAGE_BYTES}. Lower replay.block_length or replay.sequence_length."
        )
    needed, (limit, holder) = estimate_bytes(buffer, blocks), limit_bytes()
    if buffer.check_memory and needed > limit:
        key = buffer.peak_steps_key
        raise ConfigError(
            f"{key} needs an estimated "
            f"{needed / 1e9:.1f} GB of memory at {blocks.layout.row_bytes} bytes a step, but "
            f"{holder} {limit / 1e9:.1f} GB. Lower it or, if the observations compress well, set "
            "replay.check_memory to false."
        )
    return blocks
