"""The settings of a `FlushingObserver`."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class ItemSettings:
    """Which windows of steps become items, where they go, and how often they are sent.

    The fields are the arguments of `FlushingObserver`, which checks and describes them.
    """

    tables: tuple[str, ...]
    sequence_length: int
    stride_length: int
    priority: float
    pad_end_of_episodes: bool
    tile_end_of_episodes: bool
    stop_at_episode_end: bool  # No window spans two episodes. The argument `cut_at_episode_end`.
    flush_interval: int
