"""What ingest needs of a store, and the blocks that it hands to one.

A row is one time step of one environment, and a block is a run of rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.commands import PutBack
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import Contents

from ..durability.archived_rows import ArchivedRows


class RowRange(NamedTuple):
    """The rows that a block owns, which leaves out the context rows that it repeats.

    Attributes:
        source: The writer and the environment, as `source_id` joins them.
        first: The number of the first row among that environment's rows.
        last: The number of the last row, which is included.
    """

    source: int
    first: int
    last: int

    @property
    def row_count(self) -> int:
        """How many rows the range has."""
        return self.last - self.first + 1


class RowNotes(NamedTuple):
    """What the server knows of a block's rows besides their columns. Padding has no notes.

    Attributes:
        arrivals: Each row's place among all the rows that the buffer has had since the start.
        priorities: The priority that each row's writer gave it, or NaN.
    """

    arrivals: np.ndarray
    priorities: np.ndarray


class Block(NamedTuple):
    """A run of one environment's rows, to be stored as one item.

    Attributes:
        id: Tells it from every other block since the server started.
        replaces: The id of an earlier block that had only the first of these rows, or None.
        columns: One array for each of the `BlockFormat`'s fields, with rows on the first axis.
        steps: How many of its own rows are steps, and not resets or padding.
        rows: Which rows it owns.
        notes: Those of its rows. A block that is only read once may have none.
    """

    id: int
    replaces: int | None
    columns: Sequence[np.ndarray]
    steps: int
    rows: RowRange
    notes: RowNotes | None = None


class Plan(NamedTuple):
    """How a store will hold rows of one layout.

    Attributes:
        block_format: The format of its blocks.
        open_block_bytes: The memory that it leaves for rows that wait for their blocks to fill.
    """

    block_format: BlockFormat
    open_block_bytes: int


class Priorities(Protocol):
    """Keeps a priority for each step of the blocks that a store tells it of."""

    def plan(self, block_format: BlockFormat) -> None:
        """Prepares for blocks of this format."""

    def add(self, block: Block, key: int) -> float:
        """Notes a block that is about to be inserted, and returns the priority for its item."""

    def add_archived(self, keys: np.ndarray, entries: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Does as `add` does for all the blocks of an archive at once, before any other.

        Args:
            keys: The key of each block.
            entries: An array of `archive_files.ENTRY`, in the order in which the buffer got them.
            given: The priorities that their writers gave, block after block.
        """

    def record_inserted(self) -> None:
        """Notes that the table has every block that was added."""

    def remove(self, keys: Sequence[int]) -> None:
        """Forgets blocks that have been deleted from the table."""

    def update_blocks(self, priorities: dict[int, float]) -> None:
        """Gives all the steps of each block one priority, by the block's key."""

    def finish_restoring(self) -> None:
        """Notes that later blocks have no rows from before the start."""


class Store(Protocol):
    """Holds the newest blocks of one buffer, up to its capacity.

    Only ingest's thread calls it, except for `set_block_priorities`. Readers never call a store.
    They sample the Reverb table with the buffer's name, and `normalization_table` if the buffer
    feeds it. So a store must keep those tables filled, even if it holds its blocks elsewhere.
    """

    @property
    def can_replace_blocks(self) -> bool:
        """Whether `put` accepts a block that replaces another.

        A store whose readers consume blocks cannot, since they would get the same rows twice.
        """

    @property
    def must_see_every_row(self) -> bool:
        """Whether the rows of unfinished blocks have to be put before the final `save`."""

    @property
    def keeps_order(self) -> bool:
        """Whether blocks must be put in the order in which their rows came, with none held back."""

    @property
    def is_full(self) -> bool:
        """Whether it holds its capacity, or as much as its memory allows."""

    @property
    def unread_steps(self) -> int:
        """How many steps it has promised to readers, which the journal must not evict."""

    @property
    def table_steps(self) -> dict[str, int]:
        """How many steps readers can have from each table, by the table's name."""

    @property
    def table_bytes(self) -> dict[str, int]:
        """How many bytes those steps take, by the table's name."""

    @property
    def contents(self) -> Contents:
        """What readers must know to draw from it."""

    def plan(self, layout: Layout) -> Plan:
        """Prepares the empty store for such rows. Raises `ConfigError` if they would not fit."""

    def put(self, block: Block) -> None:
        """Adds a block, which readers need not see before the next `commit`. It may wait for I/O.

        The caller overwrites the block's columns afterwards, so a store must not keep them.
        """

    def finish_restoring(self) -> None:
        """Notes that the blocks so far came from the journal, and that later ones are new."""

    def commit(self) -> None:
        """Waits until readers can have all that was put, less what was evicted or replaced."""

    def clear(self) -> None:
        """Waits until every block that was put has been removed."""

    def put_back(self, request: PutBack) -> bool:
        """Takes back a block that a reader did not use, and returns whether it could."""

    def update_priorities(self, priorities: dict[int, float]) -> None:
        """Gives whole blocks new priorities, as readers of release 0.1 do. Ignores unknown keys."""

    def set_block_priorities(self, priorities: dict[int, float]) -> None:
        """Sets the priorities by which blocks are drawn, by key. Any thread may call it."""

    def save(self, *, final: bool) -> None:
        """Saves what the journal cannot restore. It may put that off, unless the call is final.

        Nothing is put after the final call, and readers may find a read-once table empty.
        """


@runtime_checkable
class ArchivingStore(Store, Protocol):
    """A `Store` that appends its blocks to the journal's archive, and can serve them from there."""

    def adopt_archive(self) -> int:
        """Serves the archive's blocks, which have its format, and returns how many rows have come.

        It reads none of the blocks. Call it before any `put`.
        """

    def take_last_rows(self, writer: int) -> Iterator[ArchivedRows]:
        """Yields the last adopted block of each of a writer's environments, the first time only."""

    def append_partial_blocks(self) -> None:
        """Appends the blocks that it has held back to the archive. None may be replaced later."""
