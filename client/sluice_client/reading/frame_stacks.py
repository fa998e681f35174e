"""Builds the stacks that a `FrameStack` asks for, from rows that hold one frame each.

A row is one time step of one environment, a block is a run of rows, and a window is a sequence of
rows inside a block.
"""

import numpy as np

from sluice_client.transforms import FrameStack
from sluice_client.wire.blocks import INDEX, PADDING, BlockFormat

from .decoding import Columns
from .episode_bounds import begins_episode
from .row_parts import find_part
from .window_rows import WindowFinder, WindowRows


class FrameStacker:
    """Copies the fields of one `FrameStack` out of blocks, as [windows, time, frames, ...].

    Attributes:
        names: The columns that it makes.

    Raises:
        ConfigError: The rows lack a field that is named.
    """

    def __init__(self, block_format: BlockFormat, stack: FrameStack) -> None:
        layout = block_format.layout
        self._block_rows = block_format.rows
        self._layout = layout
        self._frames = stack.frames
        observation = find_part(layout, stack.observation, "FrameStack's observation")
        self._observation_names = observation.names
        self._names_by_next_name: dict[str, str] = {}
        if stack.next_observation is not None:
            following = find_part(layout, stack.next_observation, "FrameStack's next_observation")
            self._names_by_next_name = following.paired_with(observation)
        self.names = [*self._observation_names, *self._names_by_next_name]

    def with_whole_stacks(
        self, finder: WindowFinder, rows: Columns, starts: np.ndarray
    ) -> np.ndarray:
        """Returns those of `starts` whose windows have all their frames.

        Frames are missing only where an environment's stored rows begin inside an episode.
        """
        is_real = rows[INDEX] != PADDING
        after_padding = np.flatnonzero(is_real[1:] & ~is_real[:-1]) + 1
        after_padding = after_padding[after_padding % self._block_rows > 0]
        if begins_episode(self._layout, rows, after_padding).all():
            return starts
        windows = finder.locate(rows, starts)
        first_rows = windows.positions[np.arange(len(starts)), windows.mask.argmax(axis=1)]
        frames = self._frame_positions(rows, first_rows)
        return starts[is_real.take(frames, mode="clip").all(axis=1)]

    def stacks(self, rows: Columns, windows: WindowRows) -> Columns:
        """Returns the stacks of the rows of these windows, with zeros as padding."""
        frames = self._frame_positions(rows, windows.positions)
        stacks = {name: windows.take(rows[name], frames) for name in self._observation_names}
        for next_name, name in self._names_by_next_name.items():
            newest = windows.take(rows[next_name], windows.positions[:, :, None])
            stacks[next_name] = np.concatenate([stacks[name][:, :, 1:], newest], axis=2)
        return stacks

    def _frame_positions(self, rows: Columns, at: np.ndarray) -> np.ndarray:
        """Adds to the positions `at` a last axis, with those of their frames, oldest first."""
        newest_first = [at]
        for _ in range(self._frames - 1):
            later = newest_first[-1]
            has_earlier_frame = ~begins_episode(self._layout, rows, later)
            newest_first.append(later - has_earlier_frame)
        return np.stack(newest_first[::-1], axis=-1)
