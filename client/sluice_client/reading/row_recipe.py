"""Says which sequences of rows a `Reader` gives, and makes the parts that cut them out."""

from typing import Any

import numpy as np

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import BlockFormat

from .row_batches import BatchAssembler
from .row_sequences import RowSequences
from .sample_pool import WindowExtractor


class RowRecipe:
    """The `Recipe` of a `Reader`, made of its arguments. Raises `ConfigError` if one is bad."""

    length_name = "sequence_length"

    def __init__(self, *, sequence_length: Any, stride: Any, episodes: Any) -> None:
        if episodes not in ("within", "across"):
            raise ConfigError(f'episodes must be "within" or "across", but it is {episodes!r}.')
        self._has_time_axis = sequence_length is not None
        self.sequence_length = 1
        if sequence_length is not None:
            self.sequence_length = arguments.positive_integer("sequence_length", sequence_length)
        self.stride = arguments.positive_integer("stride", stride)
        self._within_episodes = episodes == "within"

    def extractor(self, block_format: BlockFormat, rng: np.random.Generator) -> WindowExtractor:
        """Makes the part that finds the sequences."""
        return RowSequences(
            block_format, self.sequence_length, self.stride, within_episodes=self._within_episodes
        )

    def assembler(self, block_format: BlockFormat) -> BatchAssembler:
        """Makes the part that gives them the containers that their writer had."""
        return BatchAssembler.for_rows(block_format.layout, has_time_axis=self._has_time_axis)
