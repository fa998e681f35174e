"""Describes what a replay server holds: its tables and, if it is known, the layout of its rows.

A row is one time step of one environment, and a block is a run of one environment's rows that is
stored as one item. A spec is all that a server is told, and it says nothing of agents or of how an
environment is made. `config/to_replay_spec.py` derives one from a config.
"""

import dataclasses
from typing import Annotated, Literal

import msgspec

from sluice_client.wire.layout import Layout
from sluice_client.wire.message import MAX_MESSAGE_BYTES
from sluice_client.wire.tables import TRAINING_TABLE, config_key

from .validation import Count, NonNegative, Positive, Section

Selector = Literal["uniform", "fifo", "lifo", "prioritized", "max_heap", "min_heap"]
Storage = Literal["memory", "disk"]

# What `BufferSpec.choose_block_length` aims for.
_OWN_ROWS_PER_CONTEXT_ROW = 4
_OWN_ROWS_PER_STACKED_FRAME = 16
_LEAST_USUAL_LENGTH = 64
_LARGEST_SAMPLED_BLOCK_BYTES = 512 << 10  # A reader fetches a block for each sequence of a batch.
_EFFICIENT_BLOCK_BYTES = 64 << 10  # Enough to outweigh Reverb's cost for each item.
_LEAST_BLOCKS_IN_TABLE = 64
_LONGEST_USUAL_LENGTH = 256
_BLOCKS_IN_HUGE_TABLE = 16_384
_LARGEST_USUAL_BLOCK_BYTES = 64 << 20  # Each environment may have a block's rows waiting.
_BOOKKEEPING_BYTES_PER_ROW = 32  # At least what a block adds to the fields of a row.


class RateLimiterConfig(Section, frozen=True, kw_only=True):
    """Says when a plain table makes its writers or readers wait.

    Attributes:
        type: With "min_size", readers wait for `min_size` items. With "queue", writers wait while
            the table is full, and readers while it is empty. "sample_to_insert_ratio" is like
            "min_size", and also holds both sides to `samples_per_insert`.
        min_size: How many items the table must hold before it can be sampled.
        samples_per_insert: How many samples to allow for each item that is inserted.
        error_buffer: By how many samples either side may stray from that ratio.
    """

    type: Literal["min_size", "queue", "sample_to_insert_ratio"] = "min_size"
    min_size: Count = 1
    samples_per_insert: Positive | None = None
    error_buffer: Positive | None = None


class TableConfig(Section, frozen=True, kw_only=True):
    """A plain Reverb table, whose items clients insert and sample themselves.

    Attributes:
        max_size: How many items it holds.
        sampler: Chooses the item that a reader gets.
        remover: Chooses the item to remove when the table is full.
        priority_exponent: The power to which a "prioritized" selector raises priorities.
        max_times_sampled: An item is removed after this many samples. 0 sets no limit.
        rate_limiter: When writers or readers have to wait.
    """

    max_size: Count
    sampler: Selector = "uniform"
    remover: Selector = "fifo"
    priority_exponent: NonNegative = 1.0
    max_times_sampled: Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)] = 0
    rate_limiter: RateLimiterConfig = RateLimiterConfig()


@dataclasses.dataclass(frozen=True, kw_only=True)
class BufferSpec:
    """A replay buffer, which the server fills with blocks of rows from writers' messages.

    Attributes:
        capacity_steps: How many steps it holds before the oldest are evicted.
        longest_sequence: The most successive steps that a reader may ask for.
        frame_stack: How many rows' frames a reader joins into one observation.
        block_length: The rows that a block owns. None chooses by their size.
        read_once: Whether sampling a block removes it.
        prioritized: Whether steps are drawn by priority, and not uniformly.
        priority_exponent: The power to which priorities are raised.
        feeds_normalization_table: Whether each block also goes to `normalization_table`.
        journaled: Whether messages are saved, when the server has a folder.
        peak_steps: The most steps that it is expected to hold, which decides its memory.
        peak_steps_key: The config key that sets `peak_steps`, for an error to name.
        check_memory: Whether to refuse a buffer that would not fit in memory.
        open_blocks_mb: The memory for rows that wait for their blocks to fill. None chooses it.
        silence_seconds: How long a writer may be silent before it counts as dead.
        name: What clients call it, and the name of its table.
        warmup_steps: How many steps it must hold before a `Reader` samples it.
        samples_per_insert: How many sequences readers take for each step, or None for any number.
        slack_samples: By how many sequences readers may be ahead of that ratio, or behind it.
        is_queue: Whether it is read once and in order, and makes writers wait when it is full.
        max_episode_steps: Episodes of up to so many steps lie whole in one block.
        newest_steps: How many of the newest steps are also in a table of their own, for readers
            that want no older ones.
        storage: Where its blocks are kept.
        check_disk: Whether to refuse a buffer on disk for which the disk has no room.
        is_reverb_readable: Whether Reverb's own client must be able to decode its blocks. If not,
            they are compressed better.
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
    open_blocks_mb: int | None
    silence_seconds: float
    name: str = TRAINING_TABLE
    warmup_steps: int = 1
    samples_per_insert: float | None = None
    slack_samples: float = 0.0
    is_queue: bool = False
    max_episode_steps: int | None = None
    newest_steps: int | None = None
    storage: Storage = "memory"
    check_disk: bool = True
    is_reverb_readable: bool = True

    def key(self, setting: str) -> str:
        """The config key of one of this buffer's settings, for a message to name."""
        return config_key(self.name, setting)

    @property
    def context_rows(self) -> int:
        """How many earlier rows a block repeats, so that a reader's sequence is in one block."""
        # An episode may have one row more than it has steps, for its first or last observation.
        episode_rows = 0 if self.max_episode_steps is None else self.max_episode_steps + 1
        return max(self.longest_sequence, episode_rows) + self.frame_stack - 1

    def choose_block_length(self, row_bytes: int) -> int:
        """How many rows a block owns: `block_length` if it is set, or else a good length.

        A good length outweighs the repeated context rows and Reverb's cost for each item, and
        still leaves the table many blocks. Blocks of huge rows are shorter, so that they stay
        small enough to hold and to send.
        """
        if self.block_length is not None:
            return self.block_length
        stored_row_bytes = row_bytes + _BOOKKEEPING_BYTES_PER_ROW
        usual_limit = _LARGEST_USUAL_BLOCK_BYTES // stored_row_bytes
        to_stay_small = max(usual_limit, _OWN_ROWS_PER_CONTEXT_ROW * self.context_rows)
        to_be_sendable = MAX_MESSAGE_BYTES // stored_row_bytes - self.context_rows
        length = min(self._efficient_block_length(row_bytes), to_stay_small, to_be_sendable)
        return max(length, 1)

    def choose_sampled_block_length(self, row_bytes: int) -> int:
        """Like `choose_block_length`, but shorter for large rows that are sampled.

        A varied batch is then cheaper to fetch, but more of the buffer's memory is context.
        """
        length = self.choose_block_length(row_bytes)
        if self.block_length is not None or self.read_once:
            return length
        that_fit = _LARGEST_SAMPLED_BLOCK_BYTES // max(row_bytes, 1)
        return min(length, max(that_fit, self._length_to_outweigh_context))

    @property
    def _length_to_outweigh_context(self) -> int:
        return max(
            _OWN_ROWS_PER_CONTEXT_ROW * self.context_rows,
            _OWN_ROWS_PER_STACKED_FRAME * (self.frame_stack - 1),
        )

    def _efficient_block_length(self, row_bytes: int) -> int:
        least = max(_LEAST_USUAL_LENGTH, self._length_to_outweigh_context)
        if self.prioritized:  # A block is often fetched for the sake of one step.
            return least
        to_outweigh_item = _EFFICIENT_BLOCK_BYTES // max(row_bytes, 1)
        to_leave_many_blocks = self.capacity_steps // _LEAST_BLOCKS_IN_TABLE
        # In a huge table, the cost of each item is memory too, so its blocks may be longer.
        longest = max(self.capacity_steps // _BLOCKS_IN_HUGE_TABLE, _LONGEST_USUAL_LENGTH)
        length = min(to_outweigh_item, to_leave_many_blocks, longest)
        return max(length, least)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplaySpec:
    """What one replay server holds and saves.

    Attributes:
        buffer: The buffer `training_table`, or None if plain tables have taken its tables' names.
        layout: The fields of that buffer's rows. None takes them from the first message.
        plain_tables: Reverb tables that the server only hosts, by name.
        snapshot_interval_seconds: How often plain tables are saved. None saves none.
        published_settings: Text that the server shows to clients, who compare it with their own.
        saved_settings: Text that is saved with the replay. Where `layout` is given, a folder that
            was saved with other settings is refused.
        named_buffers: Further buffers, each of which takes its layout from its first message.
    """

    buffer: BufferSpec | None
    layout: Layout | None
    plain_tables: dict[str, TableConfig]
    snapshot_interval_seconds: float | None
    published_settings: dict[str, str]
    saved_settings: dict[str, str]
    named_buffers: tuple[BufferSpec, ...] = ()

    @property
    def buffers(self) -> list[BufferSpec]:
        """All of its buffers, with `training_table` first."""
        return [buffer for buffer in (self.buffer, *self.named_buffers) if buffer is not None]
