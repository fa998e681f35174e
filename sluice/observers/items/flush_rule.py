"""Decides after which steps a `FlushingObserver` flushes."""

import math
from collections.abc import Sequence

from .settings import ItemSettings

_MAX_PENDING_ITEMS = 49  # For each environment. Reverb's own writer warns at 50.


class FlushRule:
    """A flush is due after `flush_interval` calls, or before one environment has 50 items pending.

    A window is a sequence of one environment's steps, and becomes one item in each table. The rule
    does not find the windows, but counts the most that the calls can have completed. Threads that
    race can make it miss a call, which only delays a flush.
    """

    def __init__(self, settings: ItemSettings) -> None:
        self._flush_interval = settings.flush_interval
        self._stride = settings.stride_length
        self._max_windows = max(_MAX_PENDING_ITEMS // len(settings.tables), 1)
        # With a longer stride, an episode's first window can come sooner than the stride says.
        self._windows_at_end = int(self._stride > 1)
        if settings.tile_end_of_episodes:
            self._windows_at_end += math.ceil((settings.sequence_length - 1) / self._stride)
        elif settings.pad_end_of_episodes and self._stride > 1:
            self._windows_at_end += 1
        self._calls = 0
        self._episode_ends: dict[int, int] = {}  # By environment.
        self._most_episode_ends = 0

    def record_call(self, ending_envs: Sequence[int]) -> bool:
        """Notes a call that ends these environments' episodes. Returns whether a flush is due."""
        self._calls += 1
        for env in ending_envs:
            ends = self._episode_ends.get(env, 0) + 1
            self._episode_ends[env] = ends
            self._most_episode_ends = max(self._most_episode_ends, ends)
        windows = math.ceil(self._calls / self._stride)
        windows += self._most_episode_ends * self._windows_at_end
        return self._calls >= self._flush_interval or windows >= self._max_windows

    def record_flush(self) -> None:
        """Notes that every call so far has been flushed."""
        self._calls = 0
        self._episode_ends = {}
        self._most_episode_ends = 0
