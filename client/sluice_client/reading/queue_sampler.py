"""Takes blocks from a queue, and puts back those whose windows its reader never handed out.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows that a
reader takes out of a block. A reader has to take whole blocks, and so often has some rows left.
"""

import bisect
import collections
import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sluice_client.errors import SluiceError
from sluice_client.network import asking
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, retry
from sluice_client.wire import chunks, commands, reverb_protocol
from sluice_client.wire.blocks import CONTEXT, BlockFormat

from .block_samplers import BlockSampler, FetchedBlocks
from .decoding import Columns
from .sample_pool import WindowExtractor

_PUT_BACK_SECONDS = 10.0
# One that is being filled, one that an interrupt returned to the pool, and one that was read ahead.
_KEPT_BATCHES = 3


class _Taken(NamedTuple):
    key: int
    rows: Columns
    window_count: int


class UnreadBlock(NamedTuple):
    """A block with windows that were not handed out, all of which end after `read_rows`."""

    key: int
    rows: Columns
    read_rows: int
    window_count: int


class QueueSampler:
    """A `BlockSampler` that keeps its latest blocks, for a pool that hands windows out in order.

    Args:
        sampler: Takes blocks from the queue.
        block_format: The format of the blocks.
        extractor: Finds the windows that the pool will find.
        batch_size: The windows in a batch.
    """

    def __init__(
        self,
        sampler: BlockSampler,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        batch_size: int,
    ) -> None:
        self._sampler = sampler
        self._block_format = block_format
        self._extractor = extractor
        self._batch_size = batch_size
        self._taken: collections.deque[_Taken] = collections.deque()
        self._window_count = 0  # Of the blocks in `_taken`.
        self._has_stopped = False

    def fetch(self) -> FetchedBlocks | None:
        """Returns what the other sampler fetches, or None after `stop`."""
        fetched = None if self._has_stopped else self._sampler.fetch()
        if fetched is None:
            return None
        self._forget_used_blocks()
        block_rows = self._block_format.rows
        block_numbers = self._extractor.starts(fetched.rows) // block_rows
        for number, window_count in enumerate(np.bincount(block_numbers).tolist()):
            if window_count:
                part = slice(number * block_rows, (number + 1) * block_rows)
                rows = {name: column[part] for name, column in fetched.rows.items()}
                self._taken.append(_Taken(fetched.keys[number], rows, window_count))
                self._window_count += window_count
        return fetched

    def stop(self) -> None:
        """Has it fetch no more. Any thread may call this."""
        self._has_stopped = True

    def unread_blocks(self, unused_windows: int) -> Iterator[UnreadBlock]:
        """Yields the blocks that the pool's unused windows came from, the newest first.

        The pool hands windows out in order, so those are the last that were fetched.
        """
        for block in reversed(self._taken):
            window_count = min(unused_windows, block.window_count)
            if not window_count:
                return
            unused_windows -= window_count
            read_rows = self._rows_before(block, window_count)
            yield UnreadBlock(block.key, block.rows, read_rows, window_count)

    def _forget_used_blocks(self) -> None:
        """Keeps the blocks of the last few batches. A pool that fetches holds no older window."""
        kept_windows = _KEPT_BATCHES * self._batch_size
        while self._taken and self._window_count - self._taken[0].window_count >= kept_windows:
            self._window_count -= self._taken.popleft().window_count

    def _rows_before(self, block: _Taken, window_count: int) -> int:
        """Returns how many of a block's own rows can go, if its last `window_count` windows stay.

        A window belongs to one row, and only the extractor knows which. So this marks more and more
        rows as context, and asks the extractor how many windows are left.
        """
        context = self._block_format.context
        if window_count == block.window_count:
            return int(np.argmin(block.rows[CONTEXT][context:]))  # Those that came twice, if any.

        def leaves_too_few(skipped_rows: int) -> bool:
            is_context = block.rows[CONTEXT].copy()
            is_context[: context + skipped_rows] = True
            return len(self._extractor.starts(block.rows | {CONTEXT: is_context})) < window_count

        row_counts = range(self._block_format.length)
        too_many = bisect.bisect_left(row_counts, True, key=leaves_too_few)
        return too_many - 1


def put_back(shards: Shards, blocks: Iterator[UnreadBlock]) -> int:
    """Returns blocks to the queue that they came from, and says how many windows that has saved.

    It gives up if a server does not answer for some seconds.
    """
    saved_windows = 0
    with contextlib.suppress(SluiceError, RuntimeError):  # Python may refuse a thread at exit.
        for block in blocks:
            if _put_back_one(shards, block):
                saved_windows += block.window_count
    return saved_windows


def _put_back_one(shards: Shards, block: UnreadBlock) -> bool:
    """Offers a block to every shard, since only the one that it came from knows its key."""
    chunk = reverb_protocol.Chunk()
    chunks.fill_chunk(chunk, list(block.rows.values()))
    command = commands.PutBack(
        commands.new_id(), block.key, chunk.SerializeToString(), block.read_rows
    )
    wait = Wait(f"{shards.address} to take unread rows back", timeout_seconds=_PUT_BACK_SECONDS)
    offer = functools.partial(asking.ask_buffer_once, command=command, wait=wait)
    answers = retry(lambda: shards.each(offer), wait)
    return any(answers.values())
