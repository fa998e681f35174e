"""The stream of batches for a user's own learner, with or without TensorFlow."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sluice_client.arguments import addresses_of, positive_integer
from sluice_client.errors import ConfigError
from sluice_client.host_process.forks import call_in_forked_child
from sluice_client.reading.decoding import Columns
from sluice_client.reading.hosted_reader import HostedReader
from sluice_client.reading.plans import SequenceStreamPlan
from sluice_client.reading.sample_pool import KEY
from sluice_client.reading.sequence_reader import WEIGHT, SequenceReader
from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import TRAINING_TABLE

from . import specs
from .rollout_queue import RolloutQueue

if TYPE_CHECKING:
    import tensorflow as tf


class SequenceStream:
    """Reads batches of shuffled sequences from a Sluice server, as NumPy arrays or as a dataset.

    Making one blocks until the server answers. It raises a `SluiceError` if the server cannot give
    such sequences, and one that is also a `TimeoutError` if a wait passes `timeout_seconds`.
    Several threads may iterate over one stream, and each gets batches of its own. In a forked
    child the stream connects anew, and leaves the sequences that it held to the parent.

    Args:
        server: An address, or a `reverb.Client` for it. For shards, a list of them.
        sequence_length: Steps in a sequence, up to the server's `replay.sequence_length`.
        batch_size: Sequences in a batch.
        table: "training_table" or "normalization_table".
        stride_length: Steps from the start of one sequence to the start of the next.
        data_spec: The spec of one step, such as `agent.collect_data_spec`. Without it the spec is
            inferred, with dicts in place of named tuples, once something has been written.
        seed: Seeds the shuffle. Reverb's own choice of blocks cannot be seeded.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever, and
            logs what it is waiting for.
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
        self._given_spec = data_spec
        self._spec = data_spec
        self._rollout = RolloutQueue()
        self._addresses = addresses_of(server)
        self._timeout_seconds = timeout_seconds
        self._hosted = HostedReader(self._make_reader, seed, on_close=self._close_rollout)
        call_in_forked_child(self, SequenceStream._leave_rollout_to_parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections, which ends every iterator and dataset of this stream."""
        self._hosted.close()

    def as_numpy(self, *, until_empty: bool = False) -> Iterator[Columns]:
        """Returns an iterator over dicts of arrays of shape [batch_size, sequence_length, ...].

        It needs no TensorFlow, and blocks until the table can fill each batch. The keys are the
        paths of a `Trajectory`'s fields, such as "observation/camera". From a prioritized table
        come also "key" and "weight", of shape [batch_size]. If the steps have a field with one of
        those names, the field keeps it, and Sluice's is "sluice/key" or "sluice/weight".

        Args:
            until_empty: End when a read-once table is empty, with a last batch that may be smaller.
        """
        self._check_until_empty(until_empty)

        def take() -> Columns | None:
            # No call may follow this one, since an interrupt there would drop the batch.
            return self._reader.take(self._batch_size, _with_public_names, until_empty=until_empty)

        return iter(take, None)  # Unlike a generator, this iterator can go on after an error.

    def as_dataset(
        self, *, until_empty: bool = False, device: str | None = None
    ) -> "tf.data.Dataset":
        """Returns a dataset of `Trajectory` batches of shape [batch_size, sequence_length, ...].

        Without a `data_spec`, this call blocks until the server knows what its steps hold.

        A table that gives each block out once is read only as batches are asked for, and what is
        left of a block stays in this stream. So an iterator can be dropped without loss. Any other
        table is prefetched to `device`, by default the first GPU if there is one. A further step,
        such as `map` or `take`, gives its batches on the CPU. From a prioritized table each batch
        comes paired with a dict of its "key" and "weight".

        Args:
            until_empty: End when a read-once table is empty, with a last batch that may be
                smaller. Otherwise the dataset waits for more.
        """
        from . import datasets  # It imports TensorFlow.

        self._check_until_empty(until_empty)
        if self._spec is None:
            extractor = self._make_extractor(self._reader.await_format())
            self._spec = specs.infer_spec(extractor.fields)
        if self._reader.read_once:
            return datasets.read_once_dataset(
                self._reader, self._spec, self._batch_size, self._length, until_empty=until_empty
            )
        return datasets.sampled_dataset(
            self._reader, self._spec, self._batch_size, self._length, device=device
        )

    def as_rollout_dataset(
        self, preprocess_fn: Callable[[Any], Any] | None = None
    ) -> "tf.data.Dataset":
        """Returns a dataset for TF-Agents' `PPOLearner`, of the batches that `next_rollout` takes.

        Each element is a pair of a `Trajectory` batch and an empty sample info. When the dataset
        has given one rollout's batches, it waits for the next call of `next_rollout`.

        Args:
            preprocess_fn: Is applied to each batch, such as `agent.preprocess_sequence`.
        """
        from . import datasets  # It imports TensorFlow.

        self._check_rollouts()
        if self._spec is None:
            raise ConfigError("A rollout dataset needs the stream to have a data_spec.")
        return datasets.rollout_dataset(
            self._rollout, self._spec, self._batch_size, self._length, preprocess_fn
        )

    def next_rollout(self, num_samples: int) -> None:
        """Empties a read-once table into `num_samples` batches for `as_rollout_dataset`.

        Call it once before each run of the learner, when the policy's steps have been flushed. No
        sequence has a step from before the last call, and those that the batches have no room for
        are discarded. If there are too few it raises a `SluiceError`. A call that raises anything
        keeps the steps for the next call.

        Args:
            num_samples: The batches that the learner reads in one run, as `PPOLearner` was told.
        """
        self._check_rollouts()
        count = positive_integer("num_samples", num_samples) * self._batch_size

        def queue_as_batches(sequences: Columns) -> None:
            self._rollout.replace(
                {name: array[first : first + self._batch_size] for name, array in sequences.items()}
                for first in range(0, count, self._batch_size)
            )

        self._reader.take_rollout(count, self._stride, queue_as_batches)

    def update_priorities(self, keys: Any, priorities: Any) -> None:
        """Gives each sequence's first step a new priority: the last, if a key comes several times.

        It does not wait for the server. It raises a `SluiceError`, and changes nothing, if the
        table is not prioritized, if any priority is negative or NaN, or if the keys have been cast
        from int64 to a narrower integer or a float.
        """
        self._reader.update_priorities(keys, priorities)

    @property
    def _reader(self) -> SequenceReader:
        return self._hosted.get()

    def _make_reader(self, rng: np.random.Generator) -> SequenceReader:
        return SequenceReader(
            self._addresses,
            self._table,
            SequenceStreamPlan(self._make_extractor, rng, self._batch_size),
            sequence_length=self._length,
            timeout_seconds=self._timeout_seconds,
        )

    def _make_extractor(self, block_format: BlockFormat) -> TrajectoryExtractor:
        extractor = TrajectoryExtractor(block_format, self._length, self._stride)
        specs.check_spec(self._given_spec, extractor.fields)
        return extractor

    def _close_rollout(self) -> None:
        self._rollout.close()  # TensorFlow's exit would wait for a dataset that reads from it.

    def _leave_rollout_to_parent(self) -> None:
        if not self._hosted.is_closed:
            self._rollout = RolloutQueue()

    def _check_rollouts(self) -> None:
        if not self._reader.read_once:
            raise ConfigError(
                f"{self._table} keeps the steps of earlier policies, so it has no rollouts. "
                "Set replay.read_once on the server."
            )

    def _check_until_empty(self, until_empty: bool) -> None:
        if until_empty and not self._reader.read_once:
            raise ConfigError(
                f"until_empty would never end, as reading {self._table} does not empty it. "
                "Take as many batches as you need, or set replay.read_once on the server."
            )


def _with_public_names(batch: Columns) -> Columns:
    """Renames the keys and weights that a batch from a prioritized table has."""
    if KEY in batch:
        batch[_unused_name("key", batch)] = batch.pop(KEY)
        batch[_unused_name("weight", batch)] = batch.pop(WEIGHT)
    return batch


def _unused_name(name: str, batch: Columns) -> str:
    """Returns `name`, behind as many "sluice/" as set it apart from the user's own fields."""
    while name in batch:
        name = f"sluice/{name}"
    return name
