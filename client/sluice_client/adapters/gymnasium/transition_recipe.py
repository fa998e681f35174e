"""Says which transitions a `TransitionReader` gives, and makes the parts that cut them out."""

import numbers
from typing import Any

import numpy as np

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.reading.row_batches import BatchAssembler
from sluice_client.reading.sample_pool import WindowExtractor
from sluice_client.wire.blocks import BlockFormat

from .transition_batches import Transitions


class TransitionRecipe:
    """The `Recipe` of a `TransitionReader`. Raises `ConfigError` if an argument is bad."""

    length_name = "n_step"
    stride = 1

    def __init__(self, *, n_step: Any, gamma: Any) -> None:
        if not isinstance(gamma, numbers.Real) or not 0 <= float(gamma) <= 1:
            raise ConfigError(f"gamma must be a number from 0 to 1, but it is {gamma!r}.")
        self._gamma: float = float(gamma)
        self._n_step: int = arguments.positive_integer("n_step", n_step)
        # A transition has one row more than this, which every block's context leaves room for.
        self.sequence_length: int = self._n_step

    def extractor(self, block_format: BlockFormat, rng: np.random.Generator) -> WindowExtractor:
        """Makes the part that finds the transitions."""
        return Transitions(block_format, self._n_step, self._gamma)

    def assembler(self, block_format: BlockFormat) -> BatchAssembler:
        """Makes the part that gives them their containers."""
        return BatchAssembler(Transitions(block_format, self._n_step, self._gamma).nest)
