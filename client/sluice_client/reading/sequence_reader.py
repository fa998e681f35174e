"""Reads batches of sequences from running servers, and waits through their outages."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from typing_extensions import Self

from sluice_client.errors import ConfigError, Interrupted
from sluice_client.network import control
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE, config_key

from . import queue_sampler
from .allowance import SampleAllowance
from .block_samplers import ReadOnceSampler
from .call_thread import CallThread
from .decoding import Columns
from .distributions import Distribution, Prioritized, Uniform
from .every_window import EveryWindow
from .keys import whole_keys
from .plans import ReadingPlan, Target
from .priority_client import PriorityClient
from .rollout_reader import RolloutReader, too_few_sequences
from .sample_pool import RELATIVE_PROBABILITY, SamplePool, WindowSource
from .server_changes import describe_change, is_prioritized, is_read_once
from .watched_table import ServerChanged, WatchedTable
from .window_reader import WindowReader

_log = logging.getLogger("sluice")
_T = TypeVar("_T")

WEIGHT = "%weight"  # The column of importance weights. As with `KEY`, no field can have its name.


class SequenceReader:
    """Reads sequences from a table as NumPy arrays, and sends their priorities back.

    `Reader` and `SequenceStream` both read through this class, each with a plan of its own.

    Making one waits until a server answers. It raises `WaitTimeout` if none does in time, and
    `ConfigError` if the table cannot give such sequences. A server may not know the format of its
    rows until something is written to it, so the `WindowReader` is made as soon as one does.

    If a server restarts with blocks of another length, the reader goes on with those. If it can no
    longer give the same batches, each `take` raises a `ConfigError` that says what changed.

    Any thread may call any method but `take_rollout`. `_opening` makes sure that they all get the
    same `WindowReader`, which is thread-safe, and that one of them changes its format. The main
    thread's network calls are made in a `CallThread`, so it can go on reading after Ctrl-C.

    Args:
        addresses: The server, or all of its shards.
        table: The name of a table of blocks.
        plan: Makes the parts that fetch blocks, and that turn them into sequences.
        sequence_length: The steps in a sequence.
        timeout_seconds: How long to wait for a server, or for a batch. None waits for ever.
        buffer: The name of the buffer that has the table.
        length_name: What an error calls `sequence_length`.

    Attributes:
        read_once: Whether reading empties the table.
        prioritized: Whether the table is sampled by priority.
    """

    def __init__(
        self,
        addresses: Sequence[str],
        table: str,
        plan: ReadingPlan,
        *,
        sequence_length: int,
        timeout_seconds: float | None,
        buffer: str = TRAINING_TABLE,
        length_name: str = "sequence_length",
    ) -> None:
        self._table = table
        self._length = sequence_length
        self._plan = plan
        self._timeout_seconds = timeout_seconds
        self._closed = threading.Event()
        self._opening = threading.Lock()
        self._windows: WindowReader | None = None
        self._source: WindowSource | None = None  # That of `_windows`.
        self._rollouts: RolloutReader | None = None
        self._allowance: SampleAllowance | None = None
        self._shards = Shards(addresses, buffer)
        self._priorities = PriorityClient(self._shards)
        self._call_thread = CallThread()
        try:
            state = self._await_server()
            check_table(state, table, sequence_length, length_name)
            self._state = state  # The latest that the reader has been fitted to.
            self._shortage = plan.shortage(state)
            self.read_once = is_read_once(state, table)
            self.prioritized = is_prioritized(state, table)
            if state.flow.slack_samples is not None:
                self._allowance = SampleAllowance(self._shards, self._wait_for_server)
            self._open_windows(state)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, count_unused: Callable[[], int] = lambda: 0) -> None:
        """Ends every `take`, delivers the last priorities and closes the connections.

        It first returns to a queue what it has taken from it and not handed out.

        Args:
            count_unused: Says how many of the last sequences that it did hand out were never used,
                up to a batch. It is called only for a read-once table, once `take` no longer waits.
        """
        was_closed = self._closed.is_set()
        self._closed.set()
        if self._windows is not None and self.read_once and not was_closed:
            unread = self._put_back_unread(self._windows, count_unused())
            if unread:
                _log.warning("%d sequences taken from %s were never read.", unread, self._table)
        self._call_thread.close()
        self._priorities.close()
        self._shards.close()

    @property
    def can_drop_batches(self) -> bool:
        """Whether a batch can be thrown away without losing rows or upsetting a ratio."""
        return not self.read_once and self._allowance is None

    def await_format(self) -> BlockFormat:
        """Waits until a server knows the format of its blocks, and returns that.

        Raises `WaitTimeout` at the time-out, and `Interrupted` if the reader is closed.
        """
        wait = self._wait_for_steps()
        while self._state.block_format is None:
            wait.pause()
            self._fit_to_server()
        return self._state.block_format

    def take(
        self, count: int, convert: Callable[[Columns], _T], *, until_empty: bool = False
    ) -> _T | None:
        """Waits until it has `count` sequences, and returns what `convert` makes of them.

        Returns None if the reader is closed while it waits, and raises `WaitTimeout` at the
        time-out. Whatever it raises, a read-once table's sequences are kept for the next call.

        Python raises `KeyboardInterrupt` only at a call or at the turn of a loop, and not as one
        Python function returns to another. So a batch reaches the user's loop if every caller
        on the way returns it with no further call. Any work on it belongs in `convert`.

        Args:
            convert: Is given the sequences as arrays by field name. From a prioritized table come
                also the columns `KEY` and `WEIGHT`. It must not change a read-once table's batch.
            until_empty: Do not wait for more steps to be written. Return a smaller batch when the
                table runs out, and after that None.
        """
        batch = None
        if self._windows is not None and self._allowance is None:
            batch = self._windows.take_held(count)  # Most calls need no more than this.
        if batch is None:
            batch = self._await_batch(count, until_empty=until_empty)
        if batch is None:
            return None
        if self._allowance is not None:
            self._allowance.spend(count)
        if self.prioritized:
            batch[WEIGHT] = (1 / batch.pop(RELATIVE_PROBABILITY)).astype(np.float32)
        try:
            return convert(batch)
        except BaseException:
            if self.read_once and self._windows is not None:
                self._windows.put_back(batch)
            raise

    def take_rollout(self, count: int, stride: int, deliver: Callable[[Columns], None]) -> None:
        """Empties a read-once table, and delivers `count` sequences as `RolloutReader.take` does.

        It waits for a server, but not for steps, and just returns if the reader is closed.
        One thread at a time may call it, and none may read the same table with `take`.
        """

        def make_sampler(block_format: BlockFormat) -> ReadOnceSampler:
            return ReadOnceSampler(self._watched_table(block_format), block_format)

        def empty_table() -> RolloutReader:
            if self._state.block_format is None:
                self._fit_to_server()
            block_format = self._state.block_format
            if block_format is None:
                raise too_few_sequences(0, count)
            if self._rollouts is None:
                self._rollouts = RolloutReader(
                    make_sampler(block_format),
                    block_format,
                    length=self._length,
                    stride=stride,
                    rng=self._plan.rng,
                )
            elif self._rollouts.block_format != block_format:
                self._rollouts.change_format(make_sampler(block_format), block_format)
            self._rollouts.empty_table()
            return self._rollouts

        try:
            rollouts = self._through_restarts(lambda: self._call_thread.run(empty_table))
        except Interrupted:
            return
        rollouts.take(count, deliver)

    def run_off_main_thread(self, call: Callable[[], _T]) -> _T:
        """Returns what `call` returns, having run it where `KeyboardInterrupt` cannot reach it."""
        return self._call_thread.run(call)

    def update_priorities(self, keys: Any, priorities: Any) -> None:
        """Queues new priorities for the steps with these keys, as `PriorityClient.send` does.

        Raises `ConfigError` if the table is not prioritized, and `DataError` if the keys were cast.
        """
        if not self.prioritized:
            key = config_key(self._table, "prioritized")
            raise ConfigError(f"{self._table} has no priorities. Set {key} on the server.")
        self._priorities.send(whole_keys(keys), priorities)

    def _put_back_unread(self, windows: WindowReader, unused: int) -> int:
        """Returns how many held or `unused` sequences could not go back to their table."""
        sampler = self._source.sampler if isinstance(self._source, EveryWindow) else None
        if not isinstance(sampler, queue_sampler.QueueSampler):
            return windows.held + unused

        def put_back() -> int:
            count = windows.drain() + unused
            return count - queue_sampler.put_back(self._shards, sampler.unread_blocks(count))

        sampler.stop()
        return self._call_thread.run(put_back)

    def _await_batch(self, count: int, *, until_empty: bool) -> Columns | None:
        wait = self._wait_for_steps()
        try:
            batch = self._take_when_reachable(count, accept_fewer=until_empty)
            while batch is None and not until_empty:
                wait.pause()
                batch = self._take_when_reachable(count, accept_fewer=False)
        except Interrupted:
            return None
        return batch

    def _take_when_reachable(self, count: int, *, accept_fewer: bool) -> Columns | None:
        """Waits for a server to answer, but not for its table to fill."""

        def attempt() -> Columns | None:
            if self._windows is None:
                self._fit_to_server()
            if self._windows is None or not self._may_take(count):
                return None
            batch = self._windows.take(
                count, accept_fewer=accept_fewer, run_fetch=self._call_thread.run
            )
            if batch is None and self._allowance is not None:
                self._call_thread.run(self._allowance.report_no_sequences)
            return batch

        return self._through_restarts(attempt)

    def _may_take(self, count: int) -> bool:
        allowance = self._allowance
        if allowance is None or allowance.covers(count):
            return True
        return self._call_thread.run(lambda: allowance.request(count))

    def _through_restarts(self, attempt: Callable[[], _T]) -> _T:
        """Repeats `attempt` while the servers are down, and fits the reader to them afterwards."""
        while True:
            try:
                return retry(attempt, self._wait_for_server())
            except ServerChanged:
                self._fit_to_server()

    def _fit_to_server(self) -> None:
        self._call_thread.run(lambda: self._open_windows(self._await_server()))

    def _await_server(self) -> ServerState:
        """Waits for the state of one shard, and prefers one that knows the format of its rows."""
        states = control.await_shards(self._shards, self._timeout_seconds, self._closed)
        return max(states.values(), key=lambda state: state.block_format is not None)

    def _wait_for_server(self) -> Wait:
        return server_wait(self._shards.address, self._timeout_seconds, self._closed)

    def _wait_for_steps(self) -> Wait:
        return Wait(
            f"{self._table} at {self._shards.address} to {self._shortage.awaited}",
            timeout_seconds=self._timeout_seconds,
            stop=self._closed,
            advice=self._shortage.advice,
        )

    def _open_windows(self, state: ServerState) -> None:
        """Makes the `WindowReader` fit the server's blocks, if the server knows their format."""
        self._check_unchanged(state)
        block_format = state.block_format
        if block_format is None:
            return
        with self._opening:
            if self._windows is None or block_format != self._state.block_format:
                self._fit_windows(state, block_format)
            self._state = state

    def _fit_windows(self, state: ServerState, block_format: BlockFormat) -> None:
        extractor = self._plan.extractor(block_format)
        distribution: Distribution = Uniform()
        if self.prioritized:
            distribution = Prioritized(self._priorities, block_format.context)
        table = self._watched_table(block_format)
        self._source = self._plan.source(
            Target(table, state, block_format, extractor, distribution)
        )
        if self._windows is None:
            pool = SamplePool(block_format, extractor, self._plan.labels(self._table, state))
            self._windows = WindowReader(self._source, pool)
        else:
            self._windows.change_format(self._source, block_format, extractor)

    def _watched_table(self, block_format: BlockFormat) -> WatchedTable:
        def is_expected(state: ServerState) -> bool:
            self._check_unchanged(state)
            return state.block_format == block_format

        return WatchedTable(self._shards, self._table, is_expected)

    def _check_unchanged(self, state: ServerState) -> None:
        change = describe_change(self._state, state, self._table, self._length)
        if change is not None:
            raise ConfigError(
                f"The server at {self._shards.address} has changed since this reader was made: "
                f"{change}. Restart it as it was, or make a new reader."
            )


def check_table(
    state: ServerState, table: str, sequence_length: int, length_name: str = "sequence_length"
) -> None:
    """Raises `ConfigError` unless the server can give sequences of this length from `table`."""
    if table not in state.table_steps:
        raise ConfigError(
            f"The server writes blocks to {' and '.join(state.table_steps)}, not to "
            f"{table!r}. To use {NORMALIZATION_TABLE}, set "
            "replay.feed_normalization_table in its config."
        )
    if sequence_length > state.longest_sequence:
        raise ConfigError(
            f"{length_name} ({sequence_length}) is larger than the server's "
            f"{config_key(table, 'sequence_length')} ({state.longest_sequence}). "
            "Lower the first or raise the second."
        )
