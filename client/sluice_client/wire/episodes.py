"""The episode log, through which a server passes the actors' episode results on to the learner.

The server publishes its latest events in a one-item table: a `LogHeader` as JSON, and the events
packed end to end. It draws no conclusion from them.
"""

import enum
import itertools
import struct
import types
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from .state import VERSION

_PACKED_EVENT = struct.Struct("<BqIIdq")
EVENT_BYTES = _PACKED_EVENT.size


class EventKind(enum.IntEnum):
    """What happened to an episode."""

    BEGAN = 0
    ENDED = 1
    ABANDONED = 2  # The writer has gone, so none of its running episodes will end.


class EpisodeEvent(NamedTuple):
    """One entry of the log."""

    kind: int  # An `EventKind`.
    writer: int
    env: int = 0
    live_envs: int = 0  # When an episode began: the environments of all live writers.
    total_reward: float = 0.0  # When an episode ended: its return.
    stage: int = 0  # When an episode ended: the stage of the curriculum in which it began.
    # When an episode ended: its other numbers. They are not packed, but go in the `LogHeader`.
    metrics: Mapping[str, float] = types.MappingProxyType({})

    def pack(self) -> bytes:
        """Returns the event as `EVENT_BYTES` bytes."""
        return _PACKED_EVENT.pack(*self[:-1])


class LogHeader(msgspec.Struct, frozen=True, kw_only=True):
    """Says which events a published log holds. A server numbers them from 0 at each start."""

    version: int = VERSION
    server_id: int
    first_event: int
    # The metrics of the episodes that have any, by the number of the event that ended each.
    metrics: dict[int, dict[str, float]] = {}


def unpack(packed: bytes) -> Iterator[EpisodeEvent]:
    """Yields the events that lie end to end in `packed`, without their metrics."""
    return itertools.starmap(EpisodeEvent, _PACKED_EVENT.iter_unpack(packed))
