"""Says which sequences of rows a `Reader` gives, and makes the parts that cut them out."""

from typing import Any

import numpy as np

from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import BlockFormat

from .episode_bounds import EpisodeLimit
from .row_batches import BatchAssembler, TimeAxis
from .row_sequences import RowSequences
from .sample_pool import WindowExtractor
from .transformed import TransformedWindows, Transforms
from .whole_episodes import WholeEpisodes


class RowRecipe:
    """The `Recipe` of a `Reader`, made of its arguments.

    Raises `ConfigError` if one is bad, or if they cannot work together.
    """

    def __init__(
        self,
        *,
        sequence_length: Any,
        stride: Any,
        episodes: Any,
        burn_in: Any = 0,
        transforms: Any = (),
    ) -> None:
        if episodes not in ("within", "across", "whole"):
            raise ConfigError(
                f'episodes must be "within", "across" or "whole", but it is {episodes!r}.'
            )
        self._episodes = episodes
        self._length = None
        if sequence_length is not None:
            self._length = arguments.positive_integer("sequence_length", sequence_length)
        self.stride = arguments.positive_integer("stride", stride)
        self._burn_in = arguments.whole_number("burn_in", burn_in)
        if self._burn_in < 0:
            raise ConfigError(f"burn_in must be 0 or more, but it is {burn_in!r}.")
        self._transforms = Transforms(transforms)
        self._check_sequences()
        self._check_hindsight()

    @property
    def needs_episodes_for(self) -> str | None:
        """The argument that needs each episode to lie in one block, if there is one."""
        if self._episodes == "whole":
            return 'episodes="whole"'
        return None if self._transforms.hindsight is None else "Hindsight"

    @property
    def sequence_length(self) -> int:
        """How many successive rows a sequence is made from, unless its episode has them all."""
        if self.needs_episodes_for is not None:
            return 1
        return (self._length or 1) + self._burn_in + self._transforms.earlier_frames

    @property
    def length_name(self) -> str:
        """That length in terms of the user's arguments."""
        name = "sequence_length + burn_in" if self._burn_in else "sequence_length"
        if not self._transforms.earlier_frames:
            return name
        return "FrameStack's frames" if self._length is None else f"{name} + frames - 1"

    def check_newest(self, newest: Any) -> None:
        """Raises `ConfigError` if a reader's `newest` is bad, or too low for any sequence."""
        if newest is None:
            return
        newest = arguments.positive_integer("newest", newest)
        length = self._length or 1
        if self._episodes == "across" and newest < length:  # Otherwise an episode may be shorter.
            raise ConfigError(
                f"newest ({newest}) is less than sequence_length ({length}), so no sequence lies "
                "within the newest steps. Raise the first or lower the second."
            )

    def extractor(
        self, block_format: BlockFormat, limit: EpisodeLimit | None, rng: np.random.Generator
    ) -> WindowExtractor:
        """Makes the part that finds the sequences."""
        finder = self._finder(block_format, limit)
        if not self._transforms:
            return finder
        return TransformedWindows(finder, block_format, self._transforms, limit, rng)

    def assembler(self, block_format: BlockFormat) -> BatchAssembler:
        """Makes the part that gives them the containers that their writer had."""
        return BatchAssembler.for_rows(block_format.layout, self._time_axis)

    @property
    def _time_axis(self) -> TimeAxis:
        if self._episodes == "whole":
            return "trimmed"
        return "dropped" if self._length is None else "kept"

    def _finder(
        self, block_format: BlockFormat, limit: EpisodeLimit | None
    ) -> RowSequences | WholeEpisodes:
        if self._episodes == "whole":
            assert limit is not None
            return WholeEpisodes(block_format, limit)
        return RowSequences(
            block_format,
            self._length or 1,
            self.stride,
            within_episodes=self._episodes == "within",
            burn_in=self._burn_in,
        )

    def _check_sequences(self) -> None:
        is_given = {
            "sequence_length": self._length is not None,
            "stride": self.stride > 1,
            "burn_in": self._burn_in > 0,
        }
        for name, given in is_given.items():
            if given and self._episodes == "whole":
                raise ConfigError(
                    f'{name} cannot work with episodes="whole", where a sequence is an episode '
                    f'from its first row to its last. Leave {name} out, or use episodes="within".'
                )
        if self._burn_in and self._length is None:
            raise ConfigError(
                "burn_in needs a time axis to put its rows on. Set sequence_length to the number "
                "of rows that follow them."
            )

    def _check_hindsight(self) -> None:
        hindsight = self._transforms.hindsight
        if hindsight is None:
            return
        if self._episodes == "across":
            raise ConfigError(
                'Hindsight cannot work with episodes="across", since a goal belongs to one '
                'episode. Use episodes="within" or "whole".'
            )
        has_next_row = self._episodes == "whole" or (self._length or 1) > 1
        if hindsight.next_observation is None and not has_next_row:
            raise ConfigError(
                "With next_observation=None, Hindsight takes what a step achieved from the row "
                "after it. Set sequence_length to 2 or more, or name the next_observation."
            )
