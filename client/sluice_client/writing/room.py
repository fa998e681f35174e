"""Decides whether a buffer that holds its writers back has room for one writer's next message."""

from sluice_client.wire.message import decode_header
from sluice_client.wire.state import ServerState


class Room:
    """One writer's share of the room that a queue, or a buffer with a ratio, last reported.

    It does no I/O. One thread makes the changes, and any may read the attributes.

    Attributes:
        is_limited: Whether the buffer ever holds writers back.
        is_used_up: Whether it has no room at all, until its readers take more.
    """

    def __init__(self, writer_id: int) -> None:
        self.is_limited = False
        self.is_used_up = False
        self._writer_id = writer_id
        self._most_steps = 0.0  # How many the writer may have sent, counted from its first.

    def update(self, state: ServerState) -> None:
        """Takes the buffer's latest state."""
        room_steps = state.flow.room_steps
        self.is_limited = room_steps is not None
        self.is_used_up = room_steps == 0
        report = state.writers.get(self._writer_id)
        if room_steps is None or report is None:
            self._most_steps = 0
        else:
            self._most_steps = report.steps + room_steps / max(len(state.live_writers), 1)

    def fits(self, message: bytes, *, has_any_under_way: bool) -> bool:
        """Whether the message may be sent, given whether earlier ones are still to be stored."""
        header = decode_header(message)
        if not (self.is_limited and header.calls):
            return True
        if self.is_used_up:
            return False
        return not has_any_under_way or header.steps <= self._most_steps
