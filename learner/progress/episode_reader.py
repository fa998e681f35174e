"""Follows one server's episode log, and reads each event in it once."""

from sluice_client.wire import episodes
from sluice_client.wire.episodes import EVENT_BYTES, LogHeader
from sluice_client.wire.state import ServerState

from .cohorts import Cohort, CohortTracker


class EpisodeReader:
    """Turns successive copies of a server's episode log into cohorts of returns.

    The log says when episodes began and ended. A server numbers these events from 0 each time that
    it starts. It keeps the latest 4,096, or 32 for each live environment if that is more.

    Args:
        state: The server's state when the learner first saw it. Cohorts that were complete by
            then are left out, since an earlier learner may have counted them. Their events are
            still read, to know which episodes are running.

    Attributes:
        missed_events: How many events left the log before they could be read.
    """

    def __init__(self, state: ServerState) -> None:
        self.missed_events = 0
        self._server_id = state.server_id
        self._first_event_to_count = state.episode_events
        self._next_event = 0
        self._tracker = CohortTracker()

    def is_behind(self, state: ServerState) -> bool:
        """Returns whether a server in this state has logged events that have not been read."""
        events_read = self._next_event if state.server_id == self._server_id else 0
        return state.episode_events > events_read

    def read(self, state: ServerState, header: LogHeader, packed_events: bytes) -> list[Cohort]:
        """Takes a copy of the log, and returns the cohorts that its new events complete.

        The copy is fetched after `state`, so it may be further on. Events that the state does not
        count yet are left for the next call, which keeps the curve level with the step count.
        """
        if header.server_id != state.server_id:
            return []  # The server restarted in between, and its next state will say so.
        has_restarted = state.server_id != self._server_id
        if has_restarted:
            self._server_id = state.server_id
            self._first_event_to_count = 0
            self._next_event = 0
        first_event_wanted = max(self._next_event, self._first_event_to_count)
        self.missed_events += max(header.first_event - first_event_wanted, 0)
        if has_restarted or header.first_event > self._next_event:
            # Some events are gone, so the episodes that were running cannot be followed.
            self._tracker = CohortTracker()
            self._next_event = header.first_event
        first_byte = (self._next_event - header.first_event) * EVENT_BYTES
        unread_bytes = max(state.episode_events - self._next_event, 0) * EVENT_BYTES
        cohorts = []
        for event in episodes.unpack(packed_events[first_byte : first_byte + unread_bytes]):
            if self._next_event in header.metrics:
                event = event._replace(metrics=header.metrics[self._next_event])
            completed = self._tracker.add(event)
            if self._next_event >= self._first_event_to_count:
                cohorts += completed
            self._next_event += 1
        return cohorts
