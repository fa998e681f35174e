"""Applies a user's `transforms` to the windows that a reader cuts out of blocks.

A row is one time step of one environment, a block is a run of rows, and a window is a sequence of
rows inside a block.
"""

import collections
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.transforms import FrameStack, Hindsight
from sluice_client.wire.blocks import BlockFormat

from .decoding import Columns
from .episode_bounds import EpisodeLimit
from .frame_stacks import FrameStacker
from .relabelling import Relabeller
from .window_rows import WindowFinder


class Transforms:
    """A reader's argument `transforms`, sorted by kind. Raises `ConfigError` if it is bad.

    Their order does not count, as a new goal goes into every frame of a stack.

    Attributes:
        stacks: Its `FrameStack`s.
        hindsight: Its `Hindsight`, if it has one.
    """

    def __init__(self, transforms: Any) -> None:
        is_list = isinstance(transforms, list | tuple)
        if not is_list or not all(isinstance(item, FrameStack | Hindsight) for item in transforms):
            raise ConfigError(
                "transforms must be a list of FrameStack and Hindsight objects, but it is "
                f"{transforms!r}."
            )
        self.stacks = [item for item in transforms if isinstance(item, FrameStack)]
        hindsights = [item for item in transforms if isinstance(item, Hindsight)]
        if len(hindsights) > 1:
            raise ConfigError(
                "transforms has more than one Hindsight, but a sequence has one goal. Keep one, or "
                "make a reader for each."
            )
        self.hindsight = hindsights[0] if hindsights else None

    def __bool__(self) -> bool:
        return bool(self.stacks) or self.hindsight is not None

    @property
    def earlier_frames(self) -> int:
        """How many rows before a window's first its stacks reach."""
        return max((stack.frames - 1 for stack in self.stacks), default=0)


class TransformedWindows:
    """A `WindowExtractor` that gives the windows of a finder, with frame stacks and new goals.

    Args:
        finder: Says which rows each window has.
        block_format: The format of the blocks.
        transforms: The changes.
        limit: The buffer's `max_episode_steps`, which hindsight needs.
        rng: Draws the goals.

    Raises:
        ConfigError: The transforms do not fit the rows, or each other.
    """

    def __init__(
        self,
        finder: WindowFinder,
        block_format: BlockFormat,
        transforms: Transforms,
        limit: EpisodeLimit | None,
        rng: np.random.Generator,
    ) -> None:
        layout = block_format.layout
        self._finder = finder
        self._stackers = [FrameStacker(block_format, stack) for stack in transforms.stacks]
        stacked_names = [name for stacker in self._stackers for name in stacker.names]
        self._plain_names = [
            field.name for field in layout.fields if field.name not in stacked_names
        ]
        self._relabeller = None
        recomputed_names = []
        if transforms.hindsight is not None:
            assert limit is not None
            self._relabeller = Relabeller(block_format, transforms.hindsight, limit, rng)
            recomputed_names = self._relabeller.recomputed_names
        _check_changed_once([*stacked_names, *recomputed_names])

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the finder's starts, for the windows that have all that the transforms need."""
        if self._relabeller is None:
            starts = self._finder.starts(rows)
        else:
            starts = self._relabeller.starts(self._finder, rows)
        for stacker in self._stackers:
            starts = stacker.with_whole_stacks(self._finder, rows, starts)
        return starts

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the windows at `starts` as [len(starts), time, ...], with `MASK` and more."""
        windows = self._finder.locate(rows, starts)
        batch = windows.copy(rows, self._plain_names)
        for stacker in self._stackers:
            batch |= stacker.stacks(rows, windows)
        if self._relabeller is not None:
            self._relabeller.relabel(rows, windows, batch)
        return batch


def _check_changed_once(names: list[str]) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ConfigError(
                f"The transforms name the field {name} more than once, but it can only be stacked "
                "once, or else computed for a new goal. Name it in one place."
            )
