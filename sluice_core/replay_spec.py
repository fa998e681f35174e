"""All that a replay server is told: its tables and, if it is known, the layout of its rows.

A spec says nothing of agents or environments. `config/to_replay_spec.py` derives one from a config.
"""

import dataclasses
from typing import Annotated, Literal

import msgspec

from sluice_client.wire.layout import Layout

from .validation import Count, NonNegative, Positive, Section

Selector = Literal["uniform", "fifo", "lifo", "prioritized", "max_heap", "min_heap"]


class RateLimiterConfig(Section, frozen=True, kw_only=True):
    """When a plain table holds its writers or readers back."""

    type: Literal["min_size", "queue", "sample_to_insert_ratio"] = "min_size"
    min_size: Count = 1
    samples_per_insert: Positive | None = None
    error_buffer: Positive | None = None


class TableConfig(Section, frozen=True, kw_only=True):
    """A plain Reverb table, whose items clients insert and sample themselves."""

    max_size: Count
    sampler: Selector = "uniform"
    remover: Selector = "fifo"
    priority_exponent: NonNegative = 1.0
    max_times_sampled: Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)] = 0
    rate_limiter: RateLimiterConfig = RateLimiterConfig()


@dataclasses.dataclass(frozen=True, kw_only=True)
class BufferSpec:
    """The replay buffer that the server fills with blocks of rows, cut from writers' messages.

    Attributes:
        capacity_steps: How many steps it holds before the oldest are evicted.
        longest_sequence: The most successive steps that a reader may ask for.
        frame_stack: How many rows' frames a reader joins into one observation.
        block_length: The rows that a block owns. None chooses by their size.
        read_once: Whether sampling a block removes it.
        prioritized: Whether blocks are drawn by priority, and not uniformly.
        priority_exponent: The power to which priorities are raised.
        feeds_normalization_table: Whether each block also goes to `normalization_table`.
        journaled: Whether messages are saved, when the server has a folder.
        peak_steps: The most steps that it is expected to hold, which decides its memory.
        peak_steps_key: The config key that sets `peak_steps`, for an error to name.
        check_memory: Whether to refuse a buffer that would not fit in memory.
        silence_seconds: How long a writer may be silent before it counts as dead.
    """

    capacity_steps: int
    longest_sequence: int
    frame_stack: int
    block_length: int | None
    read_once: bool
    prioritized: bool
    priority_exponent: float
    feeds_normalization_table: bool
    journaled: bool
    peak_steps: int
    peak_steps_key: str
    check_memory: bool
    silence_seconds: float

    @property
    def context_rows(self) -> int:
        """How many earlier rows a block repeats, so that no window needs two blocks."""
        return self.longest_sequence + self.frame_stack - 1

    def choose_block_length(self, row_bytes: int) -> int:
        """`block_length` if set, or one that outweighs the context and Reverb's cost per item."""
        if self.block_length is not None:
            return self.block_length
        to_outweigh_context = max(4 * self.context_rows, 16 * (self.frame_stack - 1))
        if self.prioritized:  # Rows that share a block share a priority, so blocks stay short.
            return max(16, to_outweigh_context)
        to_fill_64_kib = (64 << 10) // max(row_bytes, 1)
        for_64_blocks = self.capacity_steps // 64
        # In a huge table, the cost of each item is memory too, so its blocks may be longer.
        longest = max(self.capacity_steps // 16_384, 256)
        to_outweigh_item = min(to_fill_64_kib, for_64_blocks, longest)
        return max(to_outweigh_item, 64, to_outweigh_context)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplaySpec:
    """What one replay server holds and saves.

    Attributes:
        buffer: None if plain tables have taken the names of the buffer's tables.
        layout: The fields of a row. None takes them from the first message.
        plain_tables: Reverb tables that the server only hosts, by name.
        snapshot_interval_seconds: How often plain tables are saved. None saves none.
        published_settings: Text that the server shows to clients, who compare it with their own.
        saved_settings: Text that is saved with the replay. Where `layout` is given, a folder that
            was saved with other settings is refused.
    """

    buffer: BufferSpec | None
    layout: Layout | None
    plain_tables: dict[str, TableConfig]
    snapshot_interval_seconds: float | None
    published_settings: dict[str, str]
    saved_settings: dict[str, str]
