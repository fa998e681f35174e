"""Tells whether another learner is running on the same server.

A server holds one learner's state, which stays there after that learner has crashed. A live learner
publishes a different state at each heartbeat, so the sign of life is that the state changes.
"""

from sluice_client.wire.state import LearnerState

# Several heartbeats long: a state that stays the same for this long is a dead learner's.
_WATCH_SECONDS = 2.0


class RivalDetector:
    """Judges the learner states that are found on a server.

    The training thread uses it until the heartbeat starts. From then on only the heartbeat thread
    calls it, and the training thread reads `must_give_way`.

    Attributes:
        must_give_way: Whether a live rival has the better right to the server.
    """

    def __init__(self, learner_id: int) -> None:
        self.must_give_way = False
        self._learner_id = learner_id
        self._state_at_arrival: LearnerState | None = None
        self._arrived_at = 0.0
        self._last_rival_state: LearnerState | None = None

    def note_arrival(self, state: LearnerState | None, now: float) -> None:
        """Takes the state that the server held when this learner connected."""
        self._state_at_arrival = state
        self._arrived_at = now

    def seconds_left_to_watch(self, now: float) -> float:
        """Returns how long to wait before `is_taken` can tell a live learner from a dead one."""
        if not _is_running(self._state_at_arrival):
            return 0.0
        return max(self._arrived_at + _WATCH_SECONDS - now, 0.0)

    def is_taken(self, state: LearnerState | None) -> bool:
        """Returns whether a server that holds `state` has a live learner, before this one runs."""
        return _is_running(state) and state != self._state_at_arrival

    def observe(self, state: LearnerState | None) -> None:
        """Takes the state that the server holds while this learner runs.

        Two learners that start at the same moment both find the server free. The one with the
        higher id gives way, once it has seen the other's state change.
        """
        if state is None or not _is_running(state) or state.learner_id >= self._learner_id:
            return
        if self._last_rival_state is not None and state != self._last_rival_state:
            self.must_give_way = True
        self._last_rival_state = state


def _is_running(state: LearnerState | None) -> bool:
    return state is not None and state.status == "running"
