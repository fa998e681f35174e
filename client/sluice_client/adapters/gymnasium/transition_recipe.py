"""Says which transitions a `TransitionReader` gives, and makes the parts that cut them out."""

import numbers
from typing import Any

import numpy as np

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.reading.episode_bounds import EpisodeLimit
from sluice_client.reading.row_batches import BatchAssembler
from sluice_client.reading.sample_pool import WindowExtractor
from sluice_client.reading.transformed import Transforms
from sluice_client.wire.blocks import BlockFormat

from .transformed_transitions import TransformedTransitions
from .transition_batches import Transitions


class TransitionRecipe:
    """The `Recipe` of a `TransitionReader`. Raises `ConfigError` if an argument is bad."""

    stride = 1

    def __init__(self, *, n_step: Any, gamma: Any, transforms: Any = ()) -> None:
        if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) <= 1:
            raise ConfigError(f"gamma must be a number from 0 to 1, but it is {gamma!r}.")
        self._gamma: float = float(gamma)
        self._n_step: int = arguments.positive_integer("n_step", n_step)
        self._transforms = Transforms(transforms)

    @property
    def needs_episodes_for(self) -> str | None:
        """The argument that needs each episode to lie in one block, if there is one."""
        return None if self._transforms.hindsight is None else "Hindsight"

    @property
    def sequence_length(self) -> int:
        """The least `sequence_length` of the buffer, unless an episode has all the rows."""
        if self.needs_episodes_for is not None:
            return 1
        # A transition has one row more than this, which every block's context leaves room for.
        return self._n_step + self._transforms.earlier_frames

    @property
    def length_name(self) -> str:
        """That length in terms of the user's arguments."""
        return "n_step + frames - 1" if self._transforms.earlier_frames else "n_step"

    def extractor(
        self, block_format: BlockFormat, limit: EpisodeLimit | None, rng: np.random.Generator
    ) -> WindowExtractor:
        """Makes the part that finds the transitions."""
        if not self._transforms:
            return Transitions(block_format, self._n_step, self._gamma)
        return TransformedTransitions(
            block_format, self._transforms, limit, rng, n_step=self._n_step, gamma=self._gamma
        )

    def assembler(self, block_format: BlockFormat) -> BatchAssembler:
        """Makes the part that gives them their containers."""
        return BatchAssembler(Transitions(block_format, self._n_step, self._gamma).nest)
