"""Collects the windows of a batch of environments.

A row is one time step of one environment, and a window is a sequence of consecutive rows.
"""

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import FIRST, LAST
from sluice_client.wire.nest import Path

from ..nests import NestSpec
from .batch import ItemBatch
from .settings import ItemSettings
from .steps import Step
from .windows import EpisodeWindows

_PADDING_STEP_TYPES: dict[Path, int] = {("step_type",): LAST, ("next_step_type",): FIRST}


class ItemBuffer:
    """The steps that an observer has been given, and has not yet made into items.

    A window is a sequence of one environment's consecutive steps, and becomes one item in each
    table. The first step decides the number of environments. The buffer does no I/O, and is not
    thread-safe.
    """

    def __init__(self, settings: ItemSettings) -> None:
        self._settings = settings
        self._spec: NestSpec | None = None
        self._open_episodes: list[EpisodeWindows] = []  # One for each environment.
        self._ended_episodes: list[EpisodeWindows] = []  # Only those with windows to send.

    def add(self, step: Step) -> None:
        """Takes one step of one environment, or of each in a batch."""
        spec = step.spec
        if self._spec is None:
            self._spec = spec
            self._open_episodes = [self._new_episode() for _ in range(spec.envs)]
        for env, episode in enumerate(self._open_episodes):
            row = [value[env, ...] for value in step.values] if spec.is_batched else step.values
            episode.append(row)
        for env in step.ending_envs:
            self._end_episode(env, pad=self._settings.pad_end_of_episodes)

    def end_episodes(self, *, write_cached_steps: bool) -> None:
        """Ends every environment's episode.

        Steps after the last complete window are padded into windows if `write_cached_steps`, and
        otherwise dropped. Raises `ConfigError`, and ends nothing, if they should be written but
        padding is off.
        """
        can_pad = self._settings.pad_end_of_episodes
        has_leftover_rows = any(episode.has_leftover_rows for episode in self._open_episodes)
        if write_cached_steps and has_leftover_rows and not can_pad:
            raise ConfigError(
                "write_cached_steps is True, but not enough steps remain to write an item "
                f"with sequence_length={self._settings.sequence_length}. Set "
                "pad_end_of_episodes=True, or pass write_cached_steps=False to drop them."
            )
        for env in range(len(self._open_episodes)):
            self._end_episode(env, pad=can_pad and write_cached_steps)

    def take_batch(self) -> ItemBatch | None:
        """Removes the complete windows and returns them as a batch, or None if there are none."""
        episodes = [*self._ended_episodes, *self._open_episodes]
        ready = [episode for episode in episodes if episode.ready]
        batch = ItemBatch(ready, self._open_episodes, self._settings) if ready else None
        self._ended_episodes = []
        return batch

    def _new_episode(self) -> EpisodeWindows:
        return EpisodeWindows(self._settings.sequence_length, self._settings.stride_length)

    def _end_episode(self, env: int, *, pad: bool) -> None:
        episode = self._open_episodes[env]
        if pad and episode.row_count:
            # Tiling pads until a window could start at the last real row. Plain padding only
            # fills the first window of an episode that is shorter than that.
            real_rows = 1 if self._settings.tile_end_of_episodes else episode.row_count
            padding = self._padding_row()
            for _ in range(self._settings.sequence_length - real_rows):
                episode.append(padding)
        if episode.ready:
            self._ended_episodes.append(episode)
        self._open_episodes[env] = self._new_episode()

    def _padding_row(self) -> list[np.ndarray]:
        """Returns a step between two episodes, with zeros or empty strings in its other fields."""
        assert self._spec is not None
        row = []
        for leaf in self._spec.leaves:
            is_text = leaf.dtype.kind == "O"
            value = b"" if is_text else _PADDING_STEP_TYPES.get(leaf.path, 0)
            row.append(np.full(leaf.row_shape, value, leaf.dtype))
        return row
