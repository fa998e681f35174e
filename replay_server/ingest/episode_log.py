"""Notes when writers' episodes begin and end, so that the server can pass the results on."""

import itertools

import numpy as np

from sluice_client.wire.episodes import EVENT_BYTES, EpisodeEvent, EventKind
from sluice_client.wire.layout import Field, RowKind
from sluice_client.wire.message import Message

# Only the rows of Sluice's own actors have these fields.
_END_FIELDS = {Field(("terminated",), "bool"), Field(("truncated",), "bool")}
# A reader of the log that falls further behind than this misses events.
_LEAST_EVENTS_KEPT = 4096
_EVENTS_KEPT_PER_ENV = 32


class EpisodeLog:
    """The latest episode events, in the order in which the server received them.

    Attributes:
        event_count: How many events there have been, including those no longer kept.
        live_envs: How many environments all live writers have. The caller keeps it up to date.
        metrics: The metrics of the kept episodes that have any, by the event that ended each.
    """

    def __init__(self) -> None:
        self.event_count = 0
        self.live_envs = 0
        self.metrics: dict[int, dict[str, float]] = {}
        self._packed_events = bytearray()
        self._events_given_out = 0

    def latest(self) -> tuple[int, bytes]:
        """Returns the number of the oldest event that is kept, and the packed events from it on.

        All that came since the last call are among them, however many. Older ones are dropped.
        """
        new_events = self.event_count - self._events_given_out
        events_kept = max(_LEAST_EVENTS_KEPT, _EVENTS_KEPT_PER_ENV * self.live_envs, new_events)
        del self._packed_events[: -events_kept * EVENT_BYTES]
        self._events_given_out = self.event_count
        first_event = self.event_count - len(self._packed_events) // EVENT_BYTES
        for number in list(itertools.takewhile(lambda kept: kept < first_event, self.metrics)):
            del self.metrics[number]
        return first_event, bytes(self._packed_events)

    def add(self, message: Message) -> None:
        """Notes each reset among the message's rows, and each episode that its header reports."""
        header = message.header
        if not header.calls or not _END_FIELDS.issubset(message.layout.fields):
            return
        is_over = message.columns["terminated"] | message.columns["truncated"]
        ends = is_over & (message.kinds == RowKind.STEP.value)
        begins = message.kinds == RowKind.RESET.value
        if np.count_nonzero(ends) != len(header.episodes):
            return  # The results cannot be matched to the rows.
        results = iter(header.episodes)
        for call, env in np.argwhere(ends | begins).tolist():
            if begins[call, env]:
                event = EpisodeEvent(EventKind.BEGAN, header.writer, env, self.live_envs)
            else:
                result = next(results)
                if result.metrics:
                    self.metrics[self.event_count] = result.metrics
                event = EpisodeEvent(
                    EventKind.ENDED,
                    header.writer,
                    env,
                    total_reward=result.total_reward,
                    stage=result.stage,
                )
            self._append(event)

    def abandon(self, writer: int) -> None:
        """Notes that a writer has left, and that its running episodes will never end."""
        self._append(EpisodeEvent(EventKind.ABANDONED, writer))

    def _append(self, event: EpisodeEvent) -> None:
        self.event_count += 1
        self._packed_events += event.pack()
