"""Inserts blocks into the block tables, and holds each table to its capacity in steps."""

import collections
import functools
import logging
from collections.abc import Sequence

import numpy as np

from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait, retry
from sluice_client.wire import chunks, reverb_protocol
from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.replay_spec import BufferSpec

from .block_priorities import BlockPriorities, Rows

_log = logging.getLogger("sluice")

_REQUEST_BYTES = 4 << 20


class _Ledger:
    """The steps and the bytes in each block of one table, oldest first."""

    def __init__(self, *, read_once: bool) -> None:
        self.read_once = read_once
        self.steps = self.bytes = 0
        self.blocks: collections.OrderedDict[int, tuple[int, int]] = collections.OrderedDict()
        self.replaced: list[int] = []
        self.overflowed = False

    @property
    def oldest(self) -> int:
        return next(iter(self.blocks))

    def add(self, key: int, steps: int, size: int) -> None:
        self.blocks[key] = steps, size
        self.steps += steps
        self.bytes += size

    def pop(self, key: int) -> int:
        steps, size = self.blocks.pop(key)
        self.steps -= steps
        self.bytes -= size
        return key


class MemoryStore:
    """One stream writes to both tables, so that they share each block's chunk."""

    def __init__(
        self, connection: Connection, buffer: BufferSpec, priorities: BlockPriorities | None
    ) -> None:
        self._priorities = priorities
        self._connection = connection
        self._capacity = buffer.capacity_steps
        self._stream = connection.open_inserts()
        self._request = reverb_protocol.InsertRequest()
        self._request_bytes = 0
        self._ledgers = {TRAINING_TABLE: _Ledger(read_once=buffer.read_once)}
        if buffer.feeds_normalization_table:
            self._ledgers[NORMALIZATION_TABLE] = _Ledger(read_once=True)
        self._tables = list(self._ledgers)
        self.replaceable = not any(ledger.read_once for ledger in self._ledgers.values())

    @property
    def table_steps(self) -> dict[str, int]:
        return {table: ledger.steps for table, ledger in self._ledgers.items()}

    @property
    def table_bytes(self) -> dict[str, int]:
        return {table: ledger.bytes for table, ledger in self._ledgers.items()}

    def put(
        self, columns: Sequence[np.ndarray], steps: int, rows: Rows, replaces: int | None
    ) -> int:
        priority = 1.0 if self._priorities is None else self._priorities.initial(rows)
        key = chunks.add_whole_item(self._request, columns, self._tables, priority)
        if self._priorities is not None:
            self._priorities.add(key, rows, priority)
        size = self._request.chunks[-1].ByteSize()
        for ledger in self._ledgers.values():
            if replaces is not None and replaces in ledger.blocks:
                ledger.replaced.append(ledger.pop(replaces))
            ledger.add(key, steps, size)
        self._request_bytes += self._request.chunks[-1].uncompressed_size
        if self._request_bytes >= _REQUEST_BYTES:
            self.commit()
        return key

    def prioritize(self, priorities: dict[int, float]) -> None:
        if self._priorities is not None and (known := self._priorities.update(priorities)):
            call = functools.partial(self._connection.prioritize, TRAINING_TABLE, known)
            retry(call, Wait("Reverb to take new priorities"))

    def save_priorities(self, *, now: bool = False) -> None:
        if self._priorities is not None:
            self._priorities.save(now=now)

    def publish(self, table: str, *parts: bytes) -> None:
        self._stream.send(chunks.bytes_request(table, *parts))

    def commit(self) -> None:
        """Blocks until the tables hold what was put, and no more than their capacity."""
        if self._request.items:
            self._stream.send(self._request)
            self._request, self._request_bytes = reverb_protocol.InsertRequest(), 0
        wait = Wait("Reverb to take new blocks")
        while not self._stream.wait(0.5):
            wait.check()
        # A call outlasts its deadline if this process is suspended during it.
        sizes = {} if self.replaceable else retry(self._connection.tables, wait)
        for table, ledger in self._ledgers.items():
            while ledger.read_once and len(ledger.blocks) > sizes[table].size:
                ledger.pop(ledger.oldest)
            if keys := ledger.replaced + self._evict(table, ledger):
                retry(functools.partial(self._connection.delete, table, keys), wait)
                ledger.replaced = []
                if self._priorities is not None and table == TRAINING_TABLE:
                    self._priorities.remove(keys)

    def _evict(self, table: str, ledger: _Ledger) -> list[int]:
        keys = []
        while ledger.blocks and ledger.steps - ledger.blocks[ledger.oldest][0] >= self._capacity:
            keys.append(ledger.pop(ledger.oldest))
        if keys and ledger.read_once and not ledger.overflowed:
            ledger.overflowed = True
            _log.warning(
                "%s is full, so its oldest steps are being dropped unread. "
                "Read it more often, or raise replay.capacity_steps.", table,
            )  # fmt: skip
        return keys
