"""The public `TransitionReader`, which samples the n-step transitions of recorded environments."""

from collections.abc import Mapping, Sequence
from typing import Any

from sluice_client.reader import Reader
from sluice_client.transforms import FrameStack, Hindsight
from sluice_client.wire.tables import TRAINING_TABLE

from .transition_recipe import TransitionRecipe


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
        buffer: The name of the buffer, or the share that each of several has in every batch.
        batch_size: The transitions in a batch.
        n_step: The most steps in a transition, up to the buffer's `sequence_length`.
        gamma: The discount of one step, from 0 to 1.
        transforms: Any `FrameStack`s, and a `Hindsight`. They apply to the steps before those are
            summed, and to `next_observation` as they do to `observation`.
        newest: Draw only from so many of the buffer's newest steps. None draws from all.
        seed: Seeds the shuffle. The server's own draws cannot be seeded.
        timeout_seconds: How long to wait for the server, or for a batch. None waits for ever, and
            logs what it waits for.

    Raises:
        ValueError: An argument is bad, or the buffer is missing or cannot give such transitions.
        TimeoutError: The server did not answer in time.
    """

    def __init__(
        self,
        address: Any,
        *,
        buffer: str | Mapping[str, float] = TRAINING_TABLE,
        batch_size: int,
        n_step: int = 1,
        gamma: float = 0.99,
        transforms: Sequence[FrameStack | Hindsight] = (),
        newest: int | None = None,
        seed: int | None = None,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        self._open(
            address,
            TransitionRecipe(n_step=n_step, gamma=gamma, transforms=transforms),
            buffer=buffer,
            batch_size=batch_size,
            newest=newest,
            seed=seed,
            timeout_seconds=timeout_seconds,
        )
