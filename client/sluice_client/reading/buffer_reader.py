"""Reads a user's batches from one buffer, by a recipe that says what each example is."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from sluice_client.batch import Batch
from sluice_client.errors import WaitTimeout
from sluice_client.nests.arrays import as_numbers
from sluice_client.wire.blocks import BlockFormat

from . import buffer_settings
from .decoding import Columns
from .episode_bounds import EpisodeLimit
from .hosted_reader import HostedReader
from .plans import ReaderPlan
from .row_batches import BatchAssembler
from .sample_pool import WindowExtractor
from .sequence_reader import SequenceReader


class Recipe(Protocol):
    """Says what the examples in a batch are, such as sequences of rows or n-step transitions.

    It holds no state, so the readers of several buffers may share one.
    """

    @property
    def sequence_length(self) -> int:
        """The least `sequence_length` that the buffer must have."""

    @property
    def length_name(self) -> str:
        """What an error calls that length, in terms of the user's arguments."""

    @property
    def stride(self) -> int:
        """About how many rows lie between the starts of two examples."""

    @property
    def needs_episodes_for(self) -> str | None:
        """The user's argument that needs the buffer's `max_episode_steps`, if there is one."""

    def extractor(
        self, block_format: BlockFormat, limit: EpisodeLimit | None, rng: np.random.Generator
    ) -> WindowExtractor:
        """Makes the part that finds examples. It may refuse the format with a `ConfigError`.

        `limit` is None unless the recipe needs episodes.
        """

    def assembler(self, block_format: BlockFormat) -> BatchAssembler:
        """Makes the part that turns the extractor's columns into a `Batch`."""


class BufferReader:
    """Takes batches from one buffer, and sends their priorities back.

    Making one blocks until the server answers. Any thread may use it, and so may a forked child.

    Args:
        addresses: The server, or all of its shards.
        buffer: The name of the buffer.
        recipe: Says what an example is.
        batch_size: About how many examples each `take` asks for, which sizes the fetches.
        newest: Draw only from so many of the buffer's newest steps. None draws from all.
        seed: Seeds the shuffle.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever.
    """

    _assembler: BatchAssembler  # It is set once the buffer has a layout, before any batch comes.

    def __init__(
        self,
        addresses: Sequence[str],
        buffer: str,
        recipe: Recipe,
        *,
        batch_size: int,
        newest: int | None = None,
        seed: int | None,
        timeout_seconds: float | None,
    ) -> None:
        self._addresses = addresses
        self._buffer = buffer
        self._recipe = recipe
        self._batch_size = batch_size
        self._newest = newest
        self._timeout_seconds = timeout_seconds
        self._episode_limit = self._check_settings()
        self._hosted = HostedReader(self._make_reader, seed)

    @property
    def is_prioritized(self) -> bool:
        """Whether the buffer draws by priority."""
        return self._hosted.get().prioritized

    @property
    def can_drop_batches(self) -> bool:
        """Whether a batch can be thrown away without losing rows or upsetting a ratio."""
        return self._hosted.get().can_drop_batches

    def take(self, count: int) -> Batch | None:
        """Waits for a batch of `count` examples. Returns None once the reader has been closed.

        Raises `WaitTimeout` at the time-out, after which it may be called again.
        """
        if self._hosted.is_closed:
            return None
        try:
            # No call may follow this, here or in a caller, as an interrupt would drop the batch.
            return self._hosted.get().take(count, self._assemble)
        except WaitTimeout as error:
            limit = self._episode_limit
            if limit is None:
                raise
            raise WaitTimeout(
                f"{error} With {self._recipe.needs_episodes_for}, only episodes count that have "
                f"ended, and are within {limit.key} ({limit.steps})."
            ) from None

    def update_priorities(self, key: Any, priority: Any) -> None:
        """Queues new priorities for the examples with these keys, or raises a `ValueError`."""
        keys = as_numbers(("key",), key)
        self._hosted.get().update_priorities(keys, as_numbers(("priority",), priority))

    def close(self, count_unused: Callable[[], int] = lambda: 0) -> None:
        """Delivers the last priorities, closes the connections and ends every `take`.

        Args:
            count_unused: Says how many of the last examples that it handed out were never used,
                up to a batch. If they are from a queue, they go back to it.
        """
        self._hosted.close(count_unused)

    def _check_settings(self) -> EpisodeLimit | None:
        """Refuses a buffer that cannot give such batches. Returns its limit, if that is needed."""
        needed_by = self._recipe.needs_episodes_for
        if needed_by is None and self._newest is None:
            return None
        states = buffer_settings.read_states(self._addresses, self._buffer, self._timeout_seconds)
        if self._newest is not None:
            buffer_settings.check_newest(states, self._buffer)
        if needed_by is None:
            return None
        return buffer_settings.episode_limit(states, self._buffer, needed_by)

    def _assemble(self, columns: Columns) -> Batch:
        return self._assembler.assemble(columns)

    def _make_reader(self, rng: np.random.Generator) -> SequenceReader:
        def make_extractor(block_format: BlockFormat) -> WindowExtractor:
            extractor = self._recipe.extractor(block_format, self._episode_limit, rng)
            self._assembler = self._recipe.assembler(block_format)
            return extractor

        plan = ReaderPlan(
            make_extractor,
            rng,
            batch_rows=self._batch_size * self._recipe.stride,
            batch_size=self._batch_size,
            newest=self._newest,
        )
        return SequenceReader(
            self._addresses,
            self._buffer,
            plan,
            sequence_length=self._recipe.sequence_length,
            timeout_seconds=self._timeout_seconds,
            buffer=self._buffer,
            length_name=self._recipe.length_name,
        )
