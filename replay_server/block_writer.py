"""Inserts blocks into the block tables, and holds each table to its capacity in steps."""

import collections
import functools
import logging
from collections.abc import Sequence

import numpy as np

from sluice_core import chunks, reverb_protocol
from sluice_core.blocks import NORMALIZATION_TABLE, TRAINING_TABLE
from sluice_core.config import Config
from sluice_core.connection import Connection
from sluice_core.waiting import Wait, retry

_log = logging.getLogger("sluice")

_REQUEST_BYTES = 4 << 20


class _Ledger:
    """The steps in each block of one table, oldest first."""

    def __init__(self, *, read_once: bool) -> None:
        self.read_once = read_once
        self.steps = 0
        self.blocks: collections.OrderedDict[int, int] = collections.OrderedDict()
        self.replaced: list[int] = []
        self.overflowed = False

    def pop_oldest(self) -> int:
        key, steps = self.blocks.popitem(last=False)
        self.steps -= steps
        return key


class BlockWriter:
    """One stream writes to both tables, so that they share each block's chunk."""

    def __init__(self, connection: Connection, config: Config) -> None:
        self._connection = connection
        self._capacity = config.replay.capacity_steps
        self._stream = connection.open_inserts()
        self._request = reverb_protocol.InsertRequest()
        self._request_bytes = 0
        self._ledgers = {TRAINING_TABLE: _Ledger(read_once=config.read_once)}
        if config.feeds_normalization_table:
            self._ledgers[NORMALIZATION_TABLE] = _Ledger(read_once=True)
        self._tables = list(self._ledgers)
        self.replaceable = not any(ledger.read_once for ledger in self._ledgers.values())

    @property
    def table_steps(self) -> dict[str, int]:
        return {table: ledger.steps for table, ledger in self._ledgers.items()}

    def put(self, columns: Sequence[np.ndarray], steps: int, replaces: int | None) -> int:
        key = chunks.add_whole_item(self._request, columns, self._tables)
        for ledger in self._ledgers.values():
            if replaces is not None and replaces in ledger.blocks:
                ledger.steps -= ledger.blocks.pop(replaces)
                ledger.replaced.append(replaces)
            ledger.blocks[key] = steps
            ledger.steps += steps
        self._request_bytes += self._request.chunks[-1].uncompressed_size
        if self._request_bytes >= _REQUEST_BYTES:
            self.commit()
        return key

    def publish(self, table: str, state: bytes) -> None:
        self._stream.send(chunks.bytes_request(table, state))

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
                ledger.pop_oldest()
            if keys := ledger.replaced + self._evict(table, ledger):
                retry(functools.partial(self._connection.delete, table, keys), wait)
                ledger.replaced = []

    def _evict(self, table: str, ledger: _Ledger) -> list[int]:
        keys = []
        while ledger.blocks and ledger.steps - next(iter(ledger.blocks.values())) >= self._capacity:
            keys.append(ledger.pop_oldest())
        if keys and ledger.read_once and not ledger.overflowed:
            ledger.overflowed = True
            _log.warning(
                "%s is full, so its oldest steps are being dropped unread. "
                "Read it more often, or raise replay.capacity_steps.", table,
            )  # fmt: skip
        return keys
