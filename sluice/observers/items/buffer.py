"""Collects the windows of a batch of environments, and decides when they are flushed.

A row is one time step of one environment, and a window is a sequence of consecutive rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sluice_client.wire.layout import FIRST, LAST, Path

from ..nests import NestSpec, checked_step_types
from .batch import ItemBatch
from .settings import ItemSettings
from .windows import EpisodeWindows

_MAX_PENDING_ITEMS = 49  # For each environment. Reverb's own writer warns at 50.
_PADDING_STEP_TYPES: dict[Path, int] = {("step_type",): LAST, ("next_step_type",): FIRST}


class ItemBuffer:
    """The steps that an observer has been given, and has not yet made into items.

    A window is a sequence of one environment's consecutive steps, and becomes one item in each
    table. The first step decides the number of environments, and the fields of all later steps.
    The buffer does no I/O, and is not thread-safe.

    Attributes:
        is_flush_due: Whether it has had `flush_interval` calls since the last `take_batch`, or one
            environment has as many items pending as it may have.
    """

    def __init__(self, settings: ItemSettings) -> None:
        self.is_flush_due = False
        self._settings = settings
        self._max_pending_windows = max(_MAX_PENDING_ITEMS // len(settings.tables), 1)
        self._spec: NestSpec | None = None
        self._open_episodes: list[EpisodeWindows] = []  # One for each environment.
        self._ended_episodes: list[EpisodeWindows] = []  # Only those with windows to send.
        self._pending_windows: list[int] = []  # A count for each environment.
        self._calls = 0

    def add(self, trajectory: Any) -> None:
        """Copies one step of one environment, or of each in a batch.

        Raises `DataError`, and adds nothing, if Reverb cannot store it or it is unlike the first.
        """
        is_last = None
        if self._settings.stop_at_episode_end:
            step_types = checked_step_types(np.asarray(trajectory.step_type))
            is_last = [step_type == LAST for step_type in step_types]
        spec = self._spec or self._start(trajectory)
        values = [value.copy() for value in spec.flatten(trajectory)]
        for env in range(spec.envs):
            row = [value[env, ...] for value in values] if spec.is_batched else values
            self._append(env, row)
            if is_last is not None and is_last[env]:
                self._end_episode(env, pad=self._settings.pad_end_of_episodes)
        self._calls += 1
        if self._calls >= self._settings.flush_interval:
            self.is_flush_due = True

    def end_episodes(self, *, write_cached_steps: bool) -> None:
        """Ends every environment's episode.

        Steps after the last complete window are padded into windows if `write_cached_steps`, and
        otherwise dropped. Raises `ValueError`, and ends nothing, if they should be written but
        padding is off.
        """
        can_pad = self._settings.pad_end_of_episodes
        has_leftover_rows = any(episode.has_leftover_rows for episode in self._open_episodes)
        if write_cached_steps and has_leftover_rows and not can_pad:
            raise ValueError(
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
        self._pending_windows = [0] * len(self._open_episodes)
        self._calls = 0
        self.is_flush_due = False
        return batch

    def _start(self, trajectory: Any) -> NestSpec:
        spec = NestSpec(trajectory)
        self._open_episodes = [self._new_episode() for _ in range(spec.envs)]
        self._pending_windows = [0] * spec.envs
        self._spec = spec
        return spec

    def _new_episode(self) -> EpisodeWindows:
        return EpisodeWindows(self._settings.sequence_length, self._settings.stride_length)

    def _append(self, env: int, row: Sequence[np.ndarray]) -> None:
        completes_window = self._open_episodes[env].append(row)
        if completes_window:
            self._pending_windows[env] += 1
            if self._pending_windows[env] >= self._max_pending_windows:
                self.is_flush_due = True

    def _end_episode(self, env: int, *, pad: bool) -> None:
        episode = self._open_episodes[env]
        if pad and episode.row_count:
            # Tiling pads until a window could start at the last real row. Plain padding only
            # fills the first window of an episode that is shorter than that.
            real_rows = 1 if self._settings.tile_end_of_episodes else episode.row_count
            padding = self._padding_row()
            for _ in range(self._settings.sequence_length - real_rows):
                self._append(env, padding)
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
