"""The public `Writer`, which writes rows of a user's own making to a replay buffer."""

import functools
from typing import Any, Literal

import numpy as np
from typing_extensions import Self

from . import arguments
from .errors import ConfigError
from .wire.layout import RowKind
from .wire.tables import TRAINING_TABLE, config_key
from .writing.hosted_writer import HostedWriter
from .writing.message_builder import checked_call_bytes
from .writing.row_priorities import row_priorities
from .writing.row_spec import RowSpec
from .writing.row_writer import RowWriter
from .writing.shard_choice import ShardChoice


class Writer:
    """Writes rows to a buffer on a server, each once and in order, through restarts and outages.

    A row is one time step of one environment: any nest of dicts, lists and tuples, whose leaves are
    numbers or arrays of NumPy, PyTorch or JAX. The first row in a buffer sets the names, dtypes and
    shapes of all later ones. Rows are copied, and sent in batches by a background thread.

    Making one blocks until the server answers. One that is still open at exit closes itself. In a
    forked child it starts afresh, and leaves the earlier rows to the parent. Any thread may use it,
    but sequences follow the order of the calls, so give each environment loop a writer of its own.

    Args:
        address: The server, as HOST:PORT. For shards, a list of them or a string with commas. The
            writer then stays with the one that has the fewest writers at its first row.
        buffer: The name of the buffer.
        envs: For a batch of environments, their number. Every array then has an axis of that size.
        flush_interval: The most calls of `add` whose rows are sent together, or "auto" to go by
            the round trip to the server. Rows are sent within a second in any case.
        timeout_seconds: How long a call may wait for a server that is down, or for room in a
            buffer that holds its writers back. None waits for ever, and logs what it waits for.

    Raises:
        ValueError: An argument is bad, or the server has no such buffer.
        TimeoutError: The server did not answer in time.
    """

    def __init__(
        self,
        address: Any,
        *,
        buffer: str = TRAINING_TABLE,
        envs: int | None = None,
        flush_interval: int | Literal["auto"] = 100,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        self._buffer = arguments.stored_name("buffer", buffer)
        self._envs = None if envs is None else arguments.positive_integer("envs", envs)
        self._flush_interval = arguments.flush_interval(flush_interval)
        self._timeout_seconds = arguments.timeout(timeout_seconds)
        self._kinds = np.full(self._envs or 1, RowKind.STEP, np.uint8)
        self._shards = ShardChoice(arguments.addresses_of(address), buffer, self._timeout_seconds)
        self._hosted = HostedWriter[RowSpec]("writer", waits_after_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._hosted.leave_context(error_type)

    def add(self, row: Any, last: Any = False, priority: Any = None) -> None:
        """Takes one row, or with `envs` one of each environment. Waits while the server is behind.

        Args:
            row: The nest. With `envs`, each of its arrays has a first axis of that size.
            last: Whether the row is the last of its episode. With `envs`, one for each.
            priority: For a prioritized buffer, the row's priority, from 0 to 1e30. With `envs`, one
                for each or one for all. Without it, the row gets the highest priority so far.

        Raises:
            ValueError: The row was not taken. It has a field that cannot be stored, which the error
                names, or its priority is bad or is for a buffer that is not prioritized. This is
                also raised once the writer has been closed, or the server has refused its rows.
            TimeoutError: The wait passed `timeout_seconds`. The row has been taken, and is
                delivered with the others, so do not add it again.
        """
        spec, writer = self._hosted.opened or self._open(row, last, priority, has_time_axis=False)
        arrays = spec.flatten(row, last)
        if priority is not None:
            arrays.append(self._priorities_for(arrays, priority))
        writer.append(self._kinds, arrays)

    def extend(self, rows: Any, last: Any = None, priority: Any = None) -> None:
        """Takes many successive rows at once, and otherwise does as `add` does.

        It copies all of them before it waits, so give a dataset that is larger than memory in
        parts. Ctrl-C during the copying may leave only the first rows taken.

        Args:
            rows: A nest like a row, whose arrays are [time, ...], or [time, envs, ...].
            last: Marks the episodes' last rows, as [time] or [time, envs]. None marks none.
            priority: The rows' priorities, as [time] or [time, envs], or one number for all.
        """
        spec, writer = self._hosted.opened or self._open(rows, last, priority, has_time_axis=True)
        arrays = spec.flatten_many(rows, last)
        if priority is not None:
            arrays.append(self._priorities_for(arrays, priority))
        kinds = np.broadcast_to(self._kinds, (len(arrays[0]), len(self._kinds)))
        writer.append_many(kinds, arrays)

    def flush(self) -> None:
        """Waits until every row so far can be sampled. After a `TimeoutError`, call it again."""
        self._hosted.flush()

    def close(self) -> None:
        """Waits until every row can be sampled and, if the server has a run folder, is on disk.

        The writer is closed even if this raises `TimeoutError`, and the rows that it still held are
        then lost. After Ctrl-C delivery goes on, and another `close`, or the exit, waits for it.
        """
        self._hosted.close()

    def _priorities_for(self, arrays: list[np.ndarray], priority: Any) -> np.ndarray:
        """Returns a checked priority for each of the rows that `RowSpec` flattened to `arrays`."""
        if not self._shards.is_prioritized:
            raise ConfigError(
                f"The buffer {self._buffer} is not prioritized, so its rows take no priority. Set "
                f"{config_key(self._buffer, 'prioritized')} to true on the server, or give none."
            )
        last = arrays[-1]  # It has one value for each row.
        return row_priorities(priority, last.shape)

    def _open(
        self, first: Any, last: Any, priority: Any, *, has_time_axis: bool
    ) -> tuple[RowSpec, RowWriter]:
        """Makes this process's writer, for rows like these first ones."""
        self._hosted.check_not_closed()
        address, state = self._shards.choose()
        stored = None if state.block_format is None else state.block_format.layout
        make_spec = functools.partial(RowSpec, first, last, self._envs, has_time_axis=has_time_axis)
        spec = make_spec(stored=stored)  # Rows that are refused must not set the layout.
        checked_call_bytes(spec.layout, len(self._kinds))
        if priority is not None:
            flatten = spec.flatten_many if has_time_axis else spec.flatten
            self._priorities_for(flatten(first, last), priority)
        agreed = self._shards.agree_on_layout(stored or spec.layout)
        spec = make_spec(stored=agreed)
        writer = RowWriter(
            address,
            spec.layout,
            len(self._kinds),
            flush_interval=self._flush_interval,
            timeout_seconds=self._timeout_seconds,
            buffer=self._buffer,
            most_message_rows=state.flow.most_message_steps,
            make_available_when_idle=True,  # A script that does not flush may be waiting to read.
        )
        return self._hosted.adopt(spec, writer)
