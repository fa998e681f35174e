"""Writes to and samples from one buffer in turn, as a learner that steps its own environments."""

import contextlib
import threading
from typing import Any, NamedTuple

from sluice_client.batch import Batch
from sluice_client.buffer import Buffer
from sluice_client.errors import ConfigError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.reader import Reader
from sluice_client.waiting import in_stoppable_thread
from sluice_client.wire.state import ServerState
from sluice_client.writer import Writer

_DEFAULT_BUFFER_SIZE = 1_000_000  # Stable-Baselines3 passes this if the user gives none.
# Samples catch up once the rows that they may lack are this share of the buffer.
_MOST_UNSEEN_SHARE = 1 / 8


class Location(NamedTuple):
    """Where a buffer is, and how long to wait for it."""

    addresses: list[str]
    buffer: str
    timeout_seconds: float | None


class Connections:
    """The writer, the reader and the `Buffer` of one model, for one thread at a time.

    A server shows rows a block at a time, and a reader uses up what it fetched before it fetches
    again. In a young buffer, either could hide most of the rows. So whenever the model has added a
    fixed share of the buffer, the writer is flushed and the reader replaced. As the buffer grows
    that becomes rare, so it costs little.

    Args:
        location: The buffer.
        envs: The rows in each `add`.
        sequence_length: The rows in each sequence of a sample. Sequences cross episodes' ends.
        buffer_size: The capacity that the model was given.

    Raises:
        ValueError: The server has no such buffer, or has it with settings that cannot work.
        TimeoutError: The server did not answer in time.
    """

    def __init__(
        self, location: Location, *, envs: int, sequence_length: int, buffer_size: int
    ) -> None:
        addresses, name, timeout_seconds = location
        states = in_stoppable_thread(lambda stop: _read_states(location, stop))
        _check_settings(states, name, sequence_length, buffer_size)
        self._location = location
        self._envs = envs
        self._sequence_length = sequence_length
        self._buffer = Buffer(addresses, name=name, timeout_seconds=timeout_seconds)
        self._writer = Writer(addresses, buffer=name, envs=envs, timeout_seconds=timeout_seconds)
        self._reader: Reader | None = None
        self._batch_size = 0  # The reader's.
        self._rows_until_refresh = 0.0

    def add(self, rows: Any, last: Any) -> None:
        """Writes one row of each environment."""
        self._rows_until_refresh -= self._envs
        self._writer.add(rows, last)

    def sample(self, batch_size: int) -> Batch:
        """Waits until the buffer can give a batch, and returns it."""
        if self._reader is None or batch_size != self._batch_size or self._rows_until_refresh < 0:
            self._close_reader()
            self._rows_until_refresh = _MOST_UNSEEN_SHARE * self.count_rows()
            self._batch_size = batch_size
            self._reader = Reader(
                self._location.addresses,
                buffer=self._location.buffer,
                batch_size=batch_size,
                sequence_length=self._sequence_length,
                episodes="across",
                timeout_seconds=self._location.timeout_seconds,
            )
        return self._reader.sample()

    def count_rows(self) -> int:
        """Returns the length of the buffer, with all the rows that were added here."""
        self._writer.flush()
        return len(self._buffer)

    def clear(self) -> None:
        """Empties the buffer, and drops the rows that are on their way to it or from it."""
        self._writer.flush()
        self._buffer.clear()
        self._close_reader()

    def close(self) -> None:
        """Waits until the server has saved every row, and closes the connections."""
        self._close_reader()
        self._buffer.close()
        self._writer.close()

    def _close_reader(self) -> None:
        reader = self._reader
        self._reader = None
        if reader is not None:
            reader.close()


def _read_states(location: Location, stop: threading.Event) -> list[ServerState]:
    states = []
    for address in location.addresses:
        with contextlib.closing(Connection(address, location.buffer)) as connection:
            states.append(control.await_server(connection, location.timeout_seconds, stop))
    return states


def _check_settings(states: list[ServerState], name: str, n_steps: int, buffer_size: int) -> None:
    """Raises `ConfigError` unless the buffer can stand in for Stable-Baselines3's own."""
    if any(state.read_once or state.prioritized for state in states):
        raise ConfigError(
            f"The buffer {name} is prioritized, read once or a queue, but Stable-Baselines3 "
            "samples uniformly and many times. Use a buffer without those settings."
        )
    longest = min(state.longest_sequence for state in states)
    if n_steps > longest:
        raise ConfigError(
            f"n_steps ({n_steps}) is larger than the sequence_length of the buffer {name} "
            f"({longest}). Lower the first, or raise the second on the server."
        )
    capacity = sum(state.capacity_steps for state in states)
    if buffer_size not in (capacity, _DEFAULT_BUFFER_SIZE):
        raise ConfigError(
            f"buffer_size is {buffer_size}, but the buffer {name} holds {capacity} rows. Leave "
            "buffer_size out, and set the buffer's capacity_steps on the server."
        )
