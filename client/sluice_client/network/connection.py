"""The calls of Reverb's gRPC service, each with a deadline or another way out.

Reverb's own client imports TensorFlow, and has calls that cannot be interrupted.
"""

import functools
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from typing_extensions import Self

from sluice_client.errors import ConfigError, Unavailable
from sluice_client.wire import reverb_protocol
from sluice_client.wire.tables import TRAINING_TABLE, tables_of

from .channel import ReconnectingChannel, RpcError
from .insert_stream import InsertStream
from .read_once_fetcher import ReadOnceFetcher, TableStatus

_INFO_TIMEOUT_SECONDS = 5.0
_MUTATE_TIMEOUT_SECONDS = 60.0
_DO_NOT_WAIT_FOR_ITEMS = {"milliseconds": 1}  # The time-out of the table's rate limiter.
_WAIT_BRIEFLY_FOR_ITEMS = {"milliseconds": 2000}


class SampledItem(NamedTuple):
    """An item that a table's sampler chose."""

    chunk: Any  # Its data. The chunk's key tells it from other blocks.
    probability: float  # The chance that one draw chooses it.


class Connection:
    """A client of one Reverb server. It connects at the first call, and any thread may use it.

    Each call blocks until the server answers. It raises `Unavailable` if the server cannot be
    reached in time, `ConfigError` if a table does not exist, and `SluiceError` if it is refused.

    Args:
        buffer: The name of the replay buffer that its owner writes to, reads from or serves.

    Attributes:
        address: The server's address.
        buffer_tables: The names of that buffer's tables.
    """

    def __init__(self, address: str, buffer: str = TRAINING_TABLE) -> None:
        self.address = address
        self.buffer_tables = tables_of(buffer)
        self._channel = ReconnectingChannel(address)
        self._fetchers: dict[str, ReadOnceFetcher] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection, which also ends the calls that other threads are blocked in."""
        self._channel.close()

    def tables(self) -> dict[str, Any]:
        """Returns each table's `TableInfo`, with its `size` and `max_size` in items, by name."""
        return {table.name: table for table in self._info().tables}

    def table_status(self, table: str) -> TableStatus:
        """Returns a table's size in items, with a mark that shows when the server has restarted."""
        info = self._info()
        for candidate in info.tables:
            if candidate.name == table:
                return TableStatus(candidate.size, info.start_id)
        raise ConfigError(
            f"The server at {self.address} has no {table}. "
            "Check the address, and the tables in the server's config."
        )

    def fetcher(self, table: str, *, is_only_reader: bool = False) -> ReadOnceFetcher:
        """Returns the fetcher of a read-once table, whose blocks are Reverb's chunks.

        A connection has one for each table, since it holds the blocks that arrived late.

        Args:
            is_only_reader: Ask for all the blocks in one call. That is faster, but can lose some
                if another reader empties the table meanwhile.
        """
        if table not in self._fetchers:
            request = self._take_together if is_only_reader else self._take_one_by_one
            self._fetchers[table] = ReadOnceFetcher(
                self.address,
                table_status=functools.partial(self.table_status, table),
                request_blocks=functools.partial(request, table),
            )
        return self._fetchers[table]

    def delete(self, table: str, keys: Sequence[int]) -> None:
        """Removes the items with these keys from a table."""
        request = reverb_protocol.MutateRequest(table=table, delete_keys=keys)
        self._call("MutatePriorities", request.SerializeToString(), _MUTATE_TIMEOUT_SECONDS)

    def prioritize(self, table: str, priorities: dict[int, float]) -> None:
        """Sets items' priorities, by key. Check them first: a negative one wedges the table."""
        request = reverb_protocol.MutateRequest(table=table)
        for key, priority in priorities.items():
            request.updates.add(key=key, priority=priority)
        self._call("MutatePriorities", request.SerializeToString(), _MUTATE_TIMEOUT_SECONDS)

    def checkpoint(self) -> str:
        """Has Reverb write its tables to disk, waits with no deadline, and returns the folder."""
        response = self._call("Checkpoint", b"", timeout_seconds=None)
        return reverb_protocol.CheckpointResponse.FromString(response).path

    def take(self, table: str, count: int) -> Iterator[Any]:
        """Yields the chunks of `count` items, and blocks until the table has given them all.

        It has no deadline, because a time-out would drop the items that are under way.
        """
        request = reverb_protocol.SampleRequest(table=table, count=count)
        return (entry.chunks[-1] for entry in self._sample(request, timeout_seconds=None))

    def peek(self, table: str, timeout_seconds: float) -> Any | None:
        """Samples one item and returns its chunk, or None if the table is empty."""
        # One item comes in one response, and a call that is not a stream starts no thread.
        request = reverb_protocol.SampleRequest(
            table=table, count=1, timeout=_DO_NOT_WAIT_FOR_ITEMS
        )
        response = self._call("SampleStream", request.SerializeToString(), timeout_seconds)
        entries = reverb_protocol.SampleResponse.FromString(response).entries
        return entries[-1].chunks[-1] if entries else None

    def draw(self, table: str, count: int, timeout_seconds: float) -> Iterator[SampledItem]:
        """Yields `count` sampled items as they arrive, or fewer if the table is empty."""
        request = reverb_protocol.SampleRequest(
            table=table, count=count, timeout=_DO_NOT_WAIT_FOR_ITEMS
        )
        for entry in self._sample(request, timeout_seconds):
            yield SampledItem(entry.chunks[-1], entry.info.probability)

    def take_draws(
        self, table: str, count: int, *, skipped: int, timeout_seconds: float
    ) -> Iterator[SampledItem]:
        """Does as `draw` does, from a table that a server keeps filled with draws from its disk.

        Args:
            skipped: How many draws to throw away first, as they may have been made long ago.
        """
        request = reverb_protocol.SampleRequest(
            table=table, count=skipped + count, timeout=_WAIT_BRIEFLY_FOR_ITEMS
        )
        for entry in itertools.islice(self._sample(request, timeout_seconds), skipped, None):
            yield SampledItem(entry.chunks[-1], entry.info.item.priority)

    def stream_item(self, table: str, timeout_seconds: float | None) -> Generator[Any, None, None]:
        """Samples one item and yields its chunks as they arrive, or none if the table is empty.

        Closing the generator cancels the call.
        """
        request = reverb_protocol.SampleRequest(
            table=table, count=1, timeout=_DO_NOT_WAIT_FOR_ITEMS
        )
        start_call = self._channel.prepare().unary_stream(reverb_protocol.SERVICE + "SampleStream")
        call = start_call(request.SerializeToString(), timeout_seconds)
        try:
            for response in call:
                for entry in reverb_protocol.SampleResponse.FromString(response).entries:
                    yield from entry.chunks
        except RpcError as error:
            if not _table_was_empty(error):
                raise self._channel.handle_failure(error) from None
        finally:
            call.cancel()

    def open_inserts(self) -> InsertStream:
        """Opens a stream for inserting items, without waiting for the server to answer."""
        return InsertStream(self._channel)

    def _info(self) -> Any:
        response = self._call("ServerInfo", b"", _INFO_TIMEOUT_SECONDS)
        return reverb_protocol.InfoResponse.FromString(response)

    def _take_together(self, table: str, count: int) -> Iterator[Any]:
        """Yields the chunks of `count` items. If the table runs out, some may be dropped."""
        request = reverb_protocol.SampleRequest(
            table=table, count=count, timeout=_WAIT_BRIEFLY_FOR_ITEMS
        )
        return (entry.chunks[-1] for entry in self._sample(request, timeout_seconds=None))

    def _take_one_by_one(self, table: str, count: int) -> Iterator[Any]:
        """Yields the chunks of `count` items, or of fewer if the table runs out, and drops none.

        When a table runs out, Reverb drops what the call has taken and not yet sent. So each item
        has a call of its own, and all the calls are under way at once.
        """
        request = reverb_protocol.SampleRequest(
            table=table, count=1, timeout=_DO_NOT_WAIT_FOR_ITEMS
        ).SerializeToString()
        call = self._channel.prepare().unary_unary(reverb_protocol.SERVICE + "SampleStream")
        try:
            futures = [call.future(request) for _ in range(count)]
        except ValueError:  # gRPC raises it for a call on a channel that has just been closed.
            raise Unavailable(f"The connection to {self.address} has been closed.") from None
        entries = []
        failure = None
        for future in futures:
            try:
                entries += reverb_protocol.SampleResponse.FromString(future.result()).entries
            except RpcError as error:
                if not _table_was_empty(error):
                    failure = error
        # The calls overtake each other. In the table's own order, a seed decides the shuffle.
        entries.sort(key=_place_in_table)
        yield from (entry.chunks[-1] for entry in entries)
        if failure is not None:
            raise self._channel.handle_failure(failure)

    def _call(self, method: str, request: bytes, timeout_seconds: float | None) -> bytes:
        """Makes a call that has one response. That is empty if a sampled table was empty."""
        call = self._channel.prepare().unary_unary(reverb_protocol.SERVICE + method)
        try:
            return call(request, timeout_seconds)
        except RpcError as error:
            if _table_was_empty(error):
                return b""
            raise self._channel.handle_failure(error) from None

    def _sample(self, request: Any, timeout_seconds: float | None) -> Iterator[Any]:
        """Yields a `SampleEntry` for each item."""
        # The method takes a stream of requests, but Reverb finishes the first one before it
        # notices that no second one follows.
        call = self._channel.prepare().unary_stream(reverb_protocol.SERVICE + "SampleStream")
        try:
            for response in call(request.SerializeToString(), timeout_seconds):
                for entry in reverb_protocol.SampleResponse.FromString(response).entries:
                    if entry.last:  # Sluice's items have one chunk each.
                        yield entry
        except RpcError as error:
            if not _table_was_empty(error):
                raise self._channel.handle_failure(error) from None


def _table_was_empty(error: RpcError) -> bool:
    """Whether a sample timed out because the table had nothing to give."""
    return "Rate Limiter" in (error.details() or "")


def _place_in_table(entry: Any) -> tuple[int, int]:
    """Orders sampled blocks by their serial numbers. Those of release 0.1 all have 0."""
    return entry.chunks[-1].range.episode, -entry.info.table_size
