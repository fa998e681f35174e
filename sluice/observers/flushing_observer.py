"""The observer that replaces TF-Agents' Reverb observers, and writes the same items in batches."""

import math
import threading
from collections.abc import Sequence
from typing import Any, Self

from sluice_client.arguments import address_of, positive_integer
from sluice_client.errors import ConfigError
from sluice_client.host_process.forks import call_in_forked_child

from .items.settings import ItemSettings
from .items.writer import ItemWriter

_SERVER_INFO_SECONDS = 60


class FlushingObserver:
    """Writes the items of `ReverbAddTrajectoryObserver`, in batches, to any Reverb server.

    The positional arguments are that class's. A batched environment's members are written as if
    each had an observer of its own. The observer flushes after `flush_interval` calls, before one
    environment has 50 items pending, after a second, and at exit.

    Any thread may use the observer. `ItemWriter` does the work and says which thread owns what;
    the lock here only keeps two threads from opening a writer at once. In a forked child the
    observer starts afresh, with a writer of its own.

    Args:
        py_client: A `reverb.Client`, or the server's address.
        table_name: The table, or tables, that get an item for each sequence.
        sequence_length: The steps in a sequence.
        stride_length: The steps from the start of one sequence to the start of the next.
        priority: The priority of every item.
        pad_end_of_episodes: Pads an episode that is shorter than a sequence, so that it gives one.
        tile_end_of_episodes: Pads every episode, so that sequences start up to its last step.
        flush_interval: The most calls that are batched into one flush.
        cut_at_episode_end: False lets sequences span episodes, which gives the items of
            `ReverbTrajectorySequenceObserver`.
        timeout_seconds: How long a flush may block. With None, it waits for ever, and logs a
            warning now and then.

    Raises:
        ConfigError: An argument cannot work.
    """

    def __init__(
        self,
        py_client: Any,
        table_name: str | Sequence[str],
        sequence_length: int,
        stride_length: int = 1,
        priority: float = 1,
        pad_end_of_episodes: bool = False,
        tile_end_of_episodes: bool = False,
        *,
        flush_interval: int = 24,
        cut_at_episode_end: bool = True,
        timeout_seconds: float | None = None,
    ) -> None:
        self._py_client = py_client
        self._address = address_of(py_client)
        tables = (table_name,) if isinstance(table_name, str) else tuple(table_name)
        sequence_length = positive_integer("sequence_length", sequence_length)
        stride_length = positive_integer("stride_length", stride_length)
        flush_interval = positive_integer("flush_interval", flush_interval)
        if not tables:
            raise ConfigError("table_name is empty. Name at least one table.")
        if not 0 <= priority < math.inf:  # Any other would wedge a prioritized table.
            raise ConfigError(f"priority must be finite and 0 or more, but it is {priority}.")
        if tile_end_of_episodes and not pad_end_of_episodes:
            raise ConfigError("tile_end_of_episodes needs pad_end_of_episodes=True.")
        self._settings = ItemSettings(
            tables=tables,
            sequence_length=sequence_length,
            stride_length=stride_length,
            priority=float(priority),
            pad_end_of_episodes=pad_end_of_episodes,
            tile_end_of_episodes=tile_end_of_episodes,
            stop_at_episode_end=cut_at_episode_end,
            flush_interval=flush_interval,
        )
        self._timeout_seconds = timeout_seconds
        self._reopen_lock = threading.RLock()
        self._opened_writer: ItemWriter | None = None
        call_in_forked_child(self, FlushingObserver._leave_writer_to_parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:  # A failure to close must not hide the error that ended the block.
            self._writer.close_quietly()

    @property
    def py_client(self) -> Any:
        """The client, or address, that the observer was given."""
        return self._py_client

    def get_table_signature(self) -> Any:
        """Asks the server for the signature of the first table. This needs a `reverb.Client`."""
        tables = self._py_client.server_info(_SERVER_INFO_SECONDS)
        return tables[self._settings.tables[0]].signature

    def __call__(self, trajectory: Any) -> None:
        """Takes one step of one environment or of a batch, and flushes if that is due.

        A call that flushes blocks until the server has confirmed the items, and raises as `flush`
        does. Any other call only copies the step. If a table is full, the caller may be its only
        reader. So the observer then keeps up to 256 MiB of steps, and blocks only at the end of an
        episode, where TF-Agents' observer blocks too.

        After a time-out the step has been taken, and must not be given again.

        Raises:
            DataError: Reverb cannot store the step, or its fields differ from the first step's.
            ValueError: The observer has been closed.
        """
        self._writer.add(trajectory)

    def flush(self) -> None:
        """Blocks until the server has confirmed every complete sequence.

        Raises:
            WaitTimeout: That has taken `timeout_seconds`. The items are still delivered.
            SluiceError: The server refused an item, for example because it lacks the table.
            ValueError: The observer has been closed.
        """
        self._writer.flush()

    def reset(self, write_cached_steps: bool = True) -> None:
        """Ends every environment's episode, and flushes. It opens the observer if that is closed.

        Args:
            write_cached_steps: Whether the episodes are padded, as at their natural end. Otherwise
                the steps after their last complete sequence are dropped.

        Raises:
            ValueError: There are such steps to write, but `pad_end_of_episodes` is off.
        """
        self.open()
        self._writer.end_episodes(write_cached_steps=write_cached_steps)

    def open(self) -> None:
        """Opens a closed observer again. It does nothing to one that is open."""
        writer = self._writer
        if writer.is_open:
            return
        writer.close()  # If another thread is still closing it, its items must arrive first.
        with self._reopen_lock:
            if self._opened_writer is writer:
                self._opened_writer = None

    def close(self) -> None:
        """Flushes, and drops the steps that make no complete sequence.

        It blocks and raises as `flush` does, and the observer is closed in any case. After an
        interrupt the flush goes on, and another `close`, or the exit, waits for it.
        """
        self._writer.close()

    @property
    def _writer(self) -> ItemWriter:
        """The writer, which is made at first use so that a process may fork before that."""
        writer = self._opened_writer
        if writer is not None:
            return writer
        with self._reopen_lock:
            if self._opened_writer is None:
                self._opened_writer = ItemWriter(
                    self._address, self._settings, self._timeout_seconds
                )
            return self._opened_writer

    def _leave_writer_to_parent(self) -> None:
        self._reopen_lock = threading.RLock()
        writer = self._opened_writer
        if writer is None:
            return
        if writer.is_open:
            self._opened_writer = None
        else:
            writer.leave_closing_to_parent()
