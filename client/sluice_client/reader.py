"""The public `Reader`, which samples batches of a user's own rows from a replay buffer."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from typing_extensions import Self

from . import arguments
from .batch import Batch
from .errors import ConfigError
from .nests.arrays import as_numbers
from .reading.decoding import Columns
from .reading.hosted_reader import HostedReader
from .reading.plans import WithFlowControl
from .reading.row_batches import BatchAssembler
from .reading.row_sequences import RowSequences
from .reading.sample_pool import WindowExtractor
from .reading.sequence_reader import SequenceReader
from .wire.blocks import BlockFormat
from .wire.tables import TRAINING_TABLE


class Reader:
    """Samples batches of rows, or of sequences of rows, from a buffer on a server.

    It is an endless iterator of `Batch`es, which goes on through restarts and outages, and after a
    time-out or Ctrl-C. It waits for the buffer's warm-up, keeps to its `samples_per_insert`, and
    reads a queue in order.

    Making one blocks until the server answers. Any thread may use it, and each gets batches of its
    own. In a forked child it connects anew, and leaves the sequences that it held to the parent.

    Args:
        address: The server, as HOST:PORT. For shards, a list of them or a string with commas.
        buffer: The name of the buffer.
        batch_size: The sequences in a batch.
        sequence_length: The rows in a sequence, up to the buffer's own `sequence_length`. With
            None, a sequence is one row, and the arrays have no time axis.
        stride: Sequences start at every so many rows of an environment. With "within", each
            episode's first and last sequence are there too.
        episodes: With "within", no sequence crosses an episode's end, and a shorter episode comes
            padded with zeros. With "across", sequences run on into the next episode.
        seed: Seeds the shuffle. The server's own draws cannot be seeded.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever, and
            logs what it waits for.

    Raises:
        ValueError: An argument is bad, or the server has no such buffer or such long sequences.
        TimeoutError: The server did not answer in time.
    """

    _assembler: BatchAssembler  # It is set once the buffer has a layout, before any batch comes.
    _length_name = "sequence_length"  # The argument that sets `_length`, for an error to name.

    def __init__(
        self,
        address: Any,
        *,
        buffer: str = TRAINING_TABLE,
        batch_size: int,
        sequence_length: int | None = None,
        stride: int = 1,
        episodes: Literal["within", "across"] = "within",
        seed: int | None = None,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        if episodes not in ("within", "across"):
            raise ConfigError(f'episodes must be "within" or "across", but it is {episodes!r}.')
        self._addresses = arguments.addresses_of(address)
        self._buffer = arguments.stored_name("buffer", buffer)
        self._batch_size = arguments.positive_integer("batch_size", batch_size)
        self._has_time_axis = sequence_length is not None
        self._length = 1
        if sequence_length is not None:
            self._length = arguments.positive_integer("sequence_length", sequence_length)
        self._stride = arguments.positive_integer("stride", stride)
        self._within_episodes = episodes == "within"
        self._timeout_seconds = arguments.timeout(timeout_seconds)
        self._hosted = HostedReader(self._make_reader, arguments.seed(seed))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        """Does as `sample` does, but ends the iteration once the reader has been closed."""
        batch = self._take()
        if batch is None:
            raise StopIteration
        return batch

    def sample(self) -> Batch:
        """Waits until the buffer can give a batch, and returns it.

        Raises:
            TimeoutError: The wait passed `timeout_seconds`. No row is lost, so call it again.
            ValueError: The reader has been closed, or the server has restarted with a buffer that
                cannot give the same batches.
        """
        batch = self._take()
        if batch is None:
            raise ConfigError("The reader has been closed.")
        return batch

    def update_priorities(self, key: Any, priority: Any) -> None:
        """Gives sequences new priorities, without waiting for the server.

        Rows that are stored together share one priority, which is the mean of those given for them.

        Args:
            key: The `key` of a batch, or a part of it, still as int64.
            priority: A number of 0 or more for each key, as an array of NumPy, PyTorch or JAX.

        Raises:
            ValueError: The buffer is not prioritized, or the input is bad. Nothing was changed.
        """
        keys = as_numbers(("key",), key)
        self._hosted.get().update_priorities(keys, as_numbers(("priority",), priority))

    def close(self) -> None:
        """Delivers the last priorities, closes the connections and ends every iteration.

        The rows that it has fetched from a queue and not handed out go back to their place there.
        """
        self._hosted.close()

    def _close_with_unused(self, count_batches: Callable[[], int]) -> None:
        """Closes it for an adapter that reads ahead, whose unused batch goes back to a queue."""
        self._hosted.close(lambda: count_batches() * self._batch_size)

    def _take(self) -> Batch | None:
        if self._hosted.is_closed:
            return None
        # No call may follow this one, here or in a caller, as an interrupt would drop the batch.
        return self._hosted.get().take(self._batch_size, self._assemble)

    def _assemble(self, columns: Columns) -> Batch:
        return self._assembler.assemble(columns)

    def _make_reader(self, rng: np.random.Generator) -> SequenceReader:
        return SequenceReader(
            self._addresses,
            self._buffer,
            WithFlowControl(
                self._make_extractor,
                rng,
                batch_rows=self._batch_size * self._stride,
                batch_size=self._batch_size,
            ),
            sequence_length=self._length,
            timeout_seconds=self._timeout_seconds,
            buffer=self._buffer,
            length_name=self._length_name,
        )

    def _make_extractor(self, block_format: BlockFormat) -> WindowExtractor:
        self._assembler = BatchAssembler.for_rows(
            block_format.layout, has_time_axis=self._has_time_axis
        )
        return RowSequences(
            block_format, self._length, self._stride, within_episodes=self._within_episodes
        )
