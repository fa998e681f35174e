"""The public `Reader`, which samples batches of a user's own rows from a replay buffer."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from typing_extensions import Self

from . import arguments
from .batch import Batch
from .errors import ConfigError
from .reading.buffer_reader import BufferReader, Recipe
from .reading.mix import MixReader
from .reading.row_recipe import RowRecipe
from .transforms import FrameStack, Hindsight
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
        buffer: The name of the buffer, or the share that each of several has in every batch, as in
            `{"online": 0.5, "demos": 0.5}`.
        batch_size: The sequences in a batch.
        sequence_length: The rows in a sequence, after its burn-in. With None, a sequence is one
            row, and the arrays have no time axis. The buffer's own `sequence_length` must cover
            these rows, the burn-in and the earlier frames of a `FrameStack`.
        stride: Sequences start at every so many rows of an environment. With "within", each
            episode's first and last sequence are there too.
        burn_in: How many earlier rows come before those of each sequence, to warm up a recurrent
            state. Zeros stand in for the ones that do not exist, such as before an episode's first.
        episodes: With "within", no sequence crosses an episode's end, and a shorter episode comes
            padded with zeros. With "across", sequences run on into the next episode. With "whole",
            each is a finished episode, padded to the longest in its batch. That needs the buffer's
            `max_episode_steps`, and leaves longer episodes out.
        transforms: Any `FrameStack`s, and a `Hindsight`, in any order.
        newest: Draw only from so many of the buffer's newest steps. None draws from all.
        seed: Seeds the reader's part of the draws. The server's part cannot be seeded.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever, and
            logs what it waits for.

    Raises:
        ValueError: An argument is bad, or the buffer is missing or cannot give such sequences.
        TimeoutError: The server did not answer in time.
    """

    def __init__(
        self,
        address: Any,
        *,
        buffer: str | Mapping[str, float] = TRAINING_TABLE,
        batch_size: int,
        sequence_length: int | None = None,
        stride: int = 1,
        burn_in: int = 0,
        episodes: Literal["within", "across", "whole"] = "within",
        transforms: Sequence[FrameStack | Hindsight] = (),
        newest: int | None = None,
        seed: int | None = None,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        recipe = RowRecipe(
            sequence_length=sequence_length,
            stride=stride,
            burn_in=burn_in,
            episodes=episodes,
            transforms=transforms,
        )
        recipe.check_newest(newest)
        self._open(
            address,
            recipe,
            buffer=buffer,
            batch_size=batch_size,
            newest=newest,
            seed=seed,
            timeout_seconds=timeout_seconds,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        """Does as `sample` does, but ends the iteration once the reader has been closed."""
        # No call may follow this one, here or in `sample`, as an interrupt would drop the batch.
        batch = self._source.take(self._batch_size)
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
        batch = self._source.take(self._batch_size)
        if batch is None:
            raise ConfigError("The reader has been closed.")
        return batch

    def update_priorities(self, key: Any, priority: Any) -> None:
        """Gives sequences new priorities, without waiting for the server.

        Each step has a priority of its own, and a sequence's is that of its first row after the
        burn-in. A key whose step has been evicted is ignored.

        Args:
            key: The `key` of a batch, or a part of it, still as int64.
            priority: A number of 0 or more for each key, as an array of NumPy, PyTorch or JAX.

        Raises:
            ValueError: The buffer is not prioritized, or the input is bad. Nothing was changed.
        """
        self._source.update_priorities(key, priority)

    def close(self) -> None:
        """Delivers the last priorities, closes the connections and ends every iteration.

        The rows that it has fetched from a queue and not handed out go back to their place there.
        """
        self._source.close()

    def _can_drop_batches(self) -> bool:
        """Whether an adapter that reads ahead may throw away a batch that has gone stale."""
        return self._source.can_drop_batches

    def _close_with_unused(self, count_batches: Callable[[], int]) -> None:
        """Closes it for an adapter that reads ahead, whose unused batch goes back to a queue."""
        self._source.close(lambda: count_batches() * self._batch_size)

    def _open(
        self,
        address: Any,
        recipe: Recipe,
        *,
        buffer: Any,
        batch_size: Any,
        newest: Any,
        seed: Any,
        timeout_seconds: Any,
    ) -> None:
        """Checks the arguments that every kind of reader has, and connects."""
        self._batch_size = arguments.positive_integer("batch_size", batch_size)
        if newest is not None:
            newest = arguments.positive_integer("newest", newest)
        seed = arguments.seed(seed)
        open_buffer = functools.partial(
            BufferReader,
            arguments.addresses_of(address),
            recipe=recipe,
            newest=newest,
            timeout_seconds=arguments.timeout(timeout_seconds),
        )
        self._source: BufferReader | MixReader
        if isinstance(buffer, Mapping):
            self._source = MixReader(buffer, open_buffer, batch_size=self._batch_size, seed=seed)
        elif isinstance(buffer, (list, tuple, set)):
            raise ConfigError(
                f"buffer must be a name or a dict, but it is {buffer!r}. To mix buffers, give the "
                'share of each in a batch, as in {"online": 0.5, "demos": 0.5}.'
            )
        else:
            name = arguments.stored_name("buffer", buffer)
            self._source = open_buffer(name, batch_size=self._batch_size, seed=seed)
