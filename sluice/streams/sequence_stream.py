"""The stream of batches for a user's own learner, with or without TensorFlow."""

import atexit
import logging
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import tree

from sluice_client.arguments import addresses_of, positive_integer
from sluice_client.errors import ConfigError, Interrupted
from sluice_client.network import control
from sluice_client.network.shards import Shards
from sluice_client.reading.decoding import Columns
from sluice_client.reading.priority_sender import PrioritySender
from sluice_client.reading.sample_pool import KEY, RELATIVE_PROBABILITY
from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.reading.window_reader import WindowReader
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire.layout import path_name
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE

if TYPE_CHECKING:
    import tensorflow as tf

_log = logging.getLogger("sluice")

_MOST_BATCHES_AT_ONCE = 128


class SequenceStream:
    """Shuffled sequences from a Sluice server's block table. Making one blocks until it answers.

    Args:
        server: An address, or a `reverb.Client` for it. For shards, a list of them.
        sequence_length: Steps in a sequence, up to the server's `replay.sequence_length`.
        batch_size: Sequences in a batch.
        table: "training_table" or "normalization_table".
        stride_length: Steps from the start of one sequence to the start of the next.
        data_spec: The spec of one step, such as `agent.collect_data_spec`. Without it the spec is
            inferred, with dicts in place of named tuples, once something has been written.
        seed: Seeds the shuffle. Reverb's own choice of blocks cannot be seeded.
        timeout_seconds: How long to wait for the server, or for a batch. None waits, and says so.
    """

    def __init__(
        self,
        server: Any,
        *,
        sequence_length: int,
        batch_size: int,
        table: str = TRAINING_TABLE,
        stride_length: int = 1,
        data_spec: Any = None,
        seed: int | None = None,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        self._length = positive_integer("sequence_length", sequence_length)
        self._batch_size = positive_integer("batch_size", batch_size)
        self._stride = positive_integer("stride_length", stride_length)
        self._table = table
        self._spec = data_spec
        self._rng = np.random.default_rng(seed)
        self._timeout_seconds = timeout_seconds
        self._closed = threading.Event()
        self._pool: WindowReader | None = None
        self._shards = Shards(addresses_of(server))
        self._sender = PrioritySender(self._shards)
        try:
            state = self._await_server()
            self._check_table(state)
            self._read_once = state.read_once or table == NORMALIZATION_TABLE
            self._prioritized = state.prioritized and not self._read_once
            self._open_pool(state)
        except BaseException:
            self._shards.close()
            raise
        atexit.register(self.close)  # TensorFlow's exit waits for a dataset that is reading.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every dataset of this stream."""
        if self._read_once and self._pool and self._pool.held and not self._closed.is_set():
            _log.warning(
                "%d sequences taken from %s were never read.", self._pool.held, self._table
            )
        self._closed.set()
        self._sender.close()
        self._shards.close()
        atexit.unregister(self.close)

    def as_numpy(self, *, until_empty: bool = False) -> Iterator[Columns]:
        """Dicts of arrays of shape [batch_size, sequence_length, ...], without TensorFlow.

        The keys are the paths of a `Trajectory`'s fields, such as "observation/camera". From a
        prioritized table come also "key" and "weight", of shape [batch_size].
        """
        self._check_until_empty(until_empty)
        return iter(lambda: self._take(self._batch_size, until_empty), None)

    def as_dataset(
        self, *, until_empty: bool = False, device: str | None = None
    ) -> "tf.data.Dataset":
        """`Trajectory` batches of shape [batch_size, sequence_length, ...].

        A table that gives each block out once is read only as batches are asked for, and what is
        left of a block stays in this stream. So an iterator can be dropped without loss. Any other
        table is prefetched to `device`, by default the first GPU if there is one. From a
        prioritized table each batch comes paired with a dict of its "key" and "weight".

        Args:
            until_empty: End when a read-once table is empty, with a last batch that may be
                smaller. Otherwise the dataset waits for more.
        """
        from sluice_core.tf_data import group_size

        from . import datasets

        self._check_until_empty(until_empty)
        wait = self._wait_for_steps()
        while self._spec is None and self._pool is None:
            wait.pause()
            self._open_pool(self._await_server())
        if self._spec is None:
            self._spec = datasets.infer_spec(self._fields)
        if self._read_once:
            return self._dataset((None if until_empty else self._batch_size,), until_empty)
        step_bytes = sum(s.shape.num_elements() * s.dtype.size for s in tree.flatten(self._spec))
        batch_bytes = self._batch_size * self._length * step_bytes
        group = group_size(batch_bytes, _MOST_BATCHES_AT_ONCE)
        grouped = self._dataset((group, self._batch_size), until_empty=False)
        return datasets.Ungrouped(grouped, device)

    def update_priorities(self, keys: Any, priorities: Any) -> None:
        """Gives each sequence's block a new priority: the mean, if its key comes several times.

        It does not wait for the server. A negative or NaN priority refuses the whole call.
        """
        if not self._prioritized:
            raise ConfigError("The table has no priorities. Set replay.prioritized on the server.")
        self._sender.send(keys, priorities)

    def _dataset(self, outer: tuple[int | None, ...], until_empty: bool) -> "tf.data.Dataset":
        import tensorflow as tf

        from sluice_core.tf_data import from_batches

        count = int(np.prod([size or self._batch_size for size in outer]))
        shape = [size or -1 for size in outer]
        # tf.data would take a list for a tensor.
        spec = tree.traverse(lambda s: tuple(s) if isinstance(s, list) else s, self._spec, False)
        leaves = [
            (path_name(path), (self._length, *leaf.shape), leaf.dtype)
            for path, leaf in tree.flatten_with_path(spec)
        ]
        if self._prioritized:
            spec = (spec, {"key": 0, "weight": 0})
            leaves += [("key", (), tf.int64), ("weight", (), tf.float32)]

        def batches() -> Iterator[Any]:
            while (batch := self._take(count, until_empty)) is not None:
                arrays = [batch[name].reshape(*shape, *inner) for name, inner, _ in leaves]
                yield tree.unflatten_as(spec, arrays)

        signature = [tf.TensorSpec((*outer, *inner), dtype) for _, inner, dtype in leaves]
        return from_batches(batches, tree.unflatten_as(spec, signature))

    def _take(self, count: int, until_empty: bool) -> Columns | None:
        def attempt() -> Columns | None:
            if self._pool is None:
                for state in self._shards.each(control.read_server).values():
                    self._open_pool(state)
            return None if self._pool is None else self._pool.take(count, accept_fewer=until_empty)

        address, wait = self._shards.address, self._wait_for_steps()
        try:
            while True:
                batch = retry(attempt, server_wait(address, self._timeout_seconds, self._closed))
                if batch is not None and self._prioritized:
                    batch["key"], batch["weight"] = (
                        batch.pop(KEY),
                        (1 / batch.pop(RELATIVE_PROBABILITY)).astype(np.float32),
                    )
                if batch is not None or until_empty:
                    return batch
                wait.pause()
        except Interrupted:
            return None

    def _await_server(self) -> ServerState:
        """Of several shards, one that knows its rows if any does."""
        states = control.await_shards(self._shards, self._timeout_seconds).values()
        return max(states, key=lambda state: state.blocks is not None)

    def _check_until_empty(self, until_empty: bool) -> None:
        if until_empty and not self._read_once:
            raise ConfigError(
                f"until_empty would never end, as reading {self._table} does not empty it. "
                "Take as many batches as you need, or set replay.read_once on the server."
            )

    def _wait_for_steps(self) -> Wait:
        return Wait(
            f"{self._table} at {self._shards.address} to hold enough steps for a batch",
            timeout_seconds=self._timeout_seconds,
            stop=self._closed,
            advice="Call flush() on the observers that write to it.",
        )

    def _check_table(self, state: ServerState) -> None:
        if self._table not in state.table_steps:
            raise ConfigError(
                f"The server writes blocks to {' and '.join(state.table_steps)}, not to "
                f"{self._table!r}. To use {NORMALIZATION_TABLE}, set "
                "replay.feed_normalization_table in its config."
            )
        if self._length > state.longest_sequence:
            raise ConfigError(
                f"sequence_length ({self._length}) is larger than the server's "
                f"replay.sequence_length ({state.longest_sequence}). "
                "Lower the first or raise the second."
            )

    def _open_pool(self, state: ServerState | None) -> None:
        if state is None or state.blocks is None:
            return
        cut = TrajectoryExtractor(state.blocks, self._length, self._stride)
        self._fields = cut.fields
        stored = {field.name: field.shape for field in cut.fields}
        for path, spec in tree.flatten_with_path(() if self._spec is None else self._spec):
            if (shape := stored.get(path_name(path))) != tuple(spec.shape):
                raise ConfigError(
                    f"data_spec has {path_name(path)} with shape {tuple(spec.shape)}, but the "
                    f"table has {f'shape {shape}' if shape is not None else ', '.join(stored)}."
                )
        self._pool = WindowReader.for_table(
            self._shards, self._table, state.blocks, cut,
            read_once=self._read_once, with_probabilities=self._prioritized, rng=self._rng,
        )  # fmt: skip
