"""The public `TransitionReader`, which samples the n-step transitions of recorded environments."""

import numbers
from typing import Any

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.reader import Reader
from sluice_client.reading.row_batches import BatchAssembler
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import TRAINING_TABLE

from .transition_batches import Transitions


class TransitionReader(Reader):
    """A `Reader` of n-step transitions, from a buffer that recorders or Sluice's actors write to.

    Each step starts one transition, which covers `n_step` steps, or fewer if its episode ends
    first. A batch's `data` is a dict whose arrays have one entry for each transition:

    - `observation`, and the `action` that was taken there.
    - `reward`, the discounted sum of the steps' rewards.
    - `next_observation`, which the last of the steps led to.
    - `discount`, which makes `reward + discount * value(next_observation)` the target. It is 0
      after a termination. Otherwise, also at a time limit, it is `gamma` to the number of steps.
    - `terminated`, which says whether the episode terminated at `next_observation`.

    The batch's `last` is true if it terminated or was truncated there.

    Args:
        address: The server, as HOST:PORT. For shards, a list of them or a string with commas.
        buffer: The name of the buffer.
        batch_size: The transitions in a batch.
        n_step: The most steps in a transition, up to the buffer's `sequence_length`.
        gamma: The discount of one step, from 0 to 1.
        seed: Seeds the shuffle. The server's own draws cannot be seeded.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever, and
            logs what it waits for.

    Raises:
        ValueError: An argument is bad, or the buffer is missing or cannot give such transitions.
        TimeoutError: The server did not answer in time.
    """

    _length_name = "n_step"

    def __init__(
        self,
        address: Any,
        *,
        buffer: str = TRAINING_TABLE,
        batch_size: int,
        n_step: int = 1,
        gamma: float = 0.99,
        seed: int | None = None,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) <= 1:
            raise ConfigError(f"gamma must be a number from 0 to 1, but it is {gamma!r}.")
        self._gamma: float = float(gamma)
        self._n_step: int = arguments.positive_integer("n_step", n_step)
        # A transition has one row more than this, which every block's context leaves room for.
        super().__init__(
            address,
            buffer=buffer,
            batch_size=batch_size,
            sequence_length=self._n_step,
            seed=seed,
            timeout_seconds=timeout_seconds,
        )

    def _make_extractor(self, block_format: BlockFormat) -> Transitions:
        transitions = Transitions(block_format, self._n_step, self._gamma)
        self._assembler = BatchAssembler(transitions.nest)
        return transitions
