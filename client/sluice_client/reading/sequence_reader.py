"""Reads batches of trajectories from running servers, and waits through their outages."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from sluice_client.errors import ConfigError, Interrupted
from sluice_client.network import control
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire.layout import Field
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import NORMALIZATION_TABLE

from .decoding import Columns
from .keys import whole_keys
from .priority_sender import PrioritySender
from .sample_pool import RELATIVE_PROBABILITY
from .trajectories import TrajectoryExtractor
from .window_reader import WindowReader

_log = logging.getLogger("sluice")

WEIGHT = "%weight"  # The column of importance weights. As with `KEY`, no field can have its name.


class SequenceReader:
    """Reads shuffled sequences from a table as NumPy arrays, and sends their priorities back.

    Making one waits until a server answers. It raises `WaitTimeout` if none does in time, and
    `ConfigError` if the table cannot give such sequences. A server may not know the format of its
    rows until something is written to it, so the `WindowReader` is made as soon as one does.

    Any thread may call any method. `_opening` makes sure that they all get the same `WindowReader`,
    which is thread-safe, and is not held across a call to a server.

    Args:
        addresses: The server, or all of its shards.
        table: The name of a table of blocks.
        sequence_length: The steps in a sequence.
        stride_length: The steps from the start of one sequence to the start of the next.
        rng: Shuffles the sequences, and shares the draws among shards.
        timeout_seconds: How long to wait for a server, or for a batch. None waits for ever.
        check_fields: Is called with the fields of a step once they are known, and may raise.

    Attributes:
        read_once: Whether reading empties the table.
        prioritized: Whether the table is sampled by priority.
    """

    def __init__(
        self,
        addresses: Sequence[str],
        table: str,
        *,
        sequence_length: int,
        stride_length: int,
        rng: np.random.Generator,
        timeout_seconds: float | None,
        check_fields: Callable[[Sequence[Field]], None],
    ) -> None:
        self._table = table
        self._length = sequence_length
        self._stride = stride_length
        self._rng = rng
        self._timeout_seconds = timeout_seconds
        self._check_fields = check_fields
        self._closed = threading.Event()
        self._opening = threading.Lock()
        self._windows: WindowReader | None = None
        self._fields: Sequence[Field] = ()
        self._shards = Shards(addresses)
        self._priority_sender = PrioritySender(self._shards)
        try:
            state = self._await_server()
            check_table(state, table, sequence_length)
            self.read_once = state.read_once or table == NORMALIZATION_TABLE
            self.prioritized = state.prioritized and not self.read_once
            self._open_windows([state])
        except BaseException:
            self._shards.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every `take`, delivers the last priorities and closes the connections."""
        unread = 0 if self._windows is None else self._windows.held
        if self.read_once and unread and not self._closed.is_set():
            _log.warning("%d sequences taken from %s were never read.", unread, self._table)
        self._closed.set()
        self._priority_sender.close()
        self._shards.close()

    def await_fields(self) -> Sequence[Field]:
        """Waits until a server knows the format of its rows, and returns the fields of a step.

        Raises `WaitTimeout` at the time-out, and `Interrupted` if the reader is closed.
        """
        wait = self._wait_for_steps()
        while self._windows is None:
            wait.pause()
            self._open_windows([self._await_server()])
        return self._fields

    def take(self, count: int, *, until_empty: bool = False) -> Columns | None:
        """Waits until it has `count` sequences, and returns them as arrays by field name.

        From a prioritized table come also the columns `KEY` and `WEIGHT`. Returns
        None if the reader is closed while it waits, and raises `WaitTimeout` at the time-out.

        Args:
            until_empty: Do not wait for more steps to be written. Return a smaller batch when the
                table runs out, and after that None.
        """
        wait = self._wait_for_steps()
        try:
            batch = self._take_when_reachable(count, accept_fewer=until_empty)
            while batch is None and not until_empty:
                wait.pause()
                batch = self._take_when_reachable(count, accept_fewer=False)
        except Interrupted:
            return None
        if batch is not None and self.prioritized:
            batch[WEIGHT] = (1 / batch.pop(RELATIVE_PROBABILITY)).astype(np.float32)
        return batch

    def update_priorities(self, keys: Any, priorities: Any) -> None:
        """Queues new priorities for the blocks with these keys, as `PrioritySender.send` does.

        Raises `ConfigError` if the table is not prioritized, and `DataError` if the keys were cast.
        """
        if not self.prioritized:
            raise ConfigError("The table has no priorities. Set replay.prioritized on the server.")
        self._priority_sender.send(whole_keys(keys), priorities)

    def _take_when_reachable(self, count: int, *, accept_fewer: bool) -> Columns | None:
        """Waits for a server to answer, but not for its table to fill."""

        def attempt() -> Columns | None:
            if self._windows is None:
                self._open_windows(self._shards.each(control.read_server).values())
            if self._windows is None:
                return None
            return self._windows.take(count, accept_fewer=accept_fewer)

        wait = server_wait(self._shards.address, self._timeout_seconds, self._closed)
        return retry(attempt, wait)

    def _await_server(self) -> ServerState:
        """Waits for the state of one shard, and prefers one that knows the format of its rows."""
        states = control.await_shards(self._shards, self._timeout_seconds).values()
        return max(states, key=lambda state: state.block_format is not None)

    def _wait_for_steps(self) -> Wait:
        return Wait(
            f"{self._table} at {self._shards.address} to hold enough steps for a batch",
            timeout_seconds=self._timeout_seconds,
            stop=self._closed,
            advice="Call flush() on the observers that write to it.",
        )

    def _open_windows(self, states: Iterable[ServerState | None]) -> None:
        """Makes the `WindowReader`, if there is none and one of the servers knows its blocks."""
        for state in states:
            if state is None or state.block_format is None:
                continue
            extractor = TrajectoryExtractor(state.block_format, self._length, self._stride)
            self._check_fields(extractor.fields)
            with self._opening:
                if self._windows is None:
                    self._fields = extractor.fields
                    self._windows = WindowReader.for_table(
                        self._shards,
                        self._table,
                        state.block_format,
                        extractor,
                        read_once=self.read_once,
                        with_probabilities=self.prioritized,
                        rng=self._rng,
                    )


def check_table(state: ServerState, table: str, sequence_length: int) -> None:
    """Raises `ConfigError` unless the server can give sequences of this length from `table`."""
    if table not in state.table_steps:
        raise ConfigError(
            f"The server writes blocks to {' and '.join(state.table_steps)}, not to "
            f"{table!r}. To use {NORMALIZATION_TABLE}, set "
            "replay.feed_normalization_table in its config."
        )
    if sequence_length > state.longest_sequence:
        raise ConfigError(
            f"sequence_length ({sequence_length}) is larger than the server's "
            f"replay.sequence_length ({state.longest_sequence}). "
            "Lower the first or raise the second."
        )
