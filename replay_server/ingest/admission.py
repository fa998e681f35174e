"""Decides whether a server has the memory for another writer.

For each environment, a server must hold the last few rows (time steps), which begin the next block.
It would rather refuse a writer than take rows whose sequences it cannot keep whole.
"""

from typing import NamedTuple

from sluice_client.errors import DataError

# A live writer sends something every second. One that is quieter does not keep others out.
_QUIET_SECONDS = 3.0
_FORGET_REQUEST_SECONDS = 60.0


class Applicant(NamedTuple):
    """A writer that asks for memory.

    Attributes:
        writer: Its id.
        needed_bytes: What it needs.
        has_written: Whether the server has accepted rows of this writer. It is then refused only
            if it would not fit alone, since it may be holding steps for the server.
    """

    writer: int
    needed_bytes: int
    has_written: bool


class _Claim(NamedTuple):
    needed_bytes: int
    renewed_at: float


class Admission:
    """The memory that each writer needs. It reads no clock: callers give the time, in seconds."""

    def __init__(self) -> None:
        self._claims: dict[int, _Claim] = {}
        self._first_requests: dict[int, float] = {}  # When each writer began to wait for room.

    def should_wait(self, applicant: Applicant, limit_bytes: int, now: float) -> bool:
        """Whether it is too early to refuse a new writer, as those in its way may have died.

        That is so for the replacement of a crashed actor. It waits until every claim that was not
        renewed since its first request has lapsed.
        """
        writer, needed_bytes, has_written = applicant
        if has_written or writer in self._claims or needed_bytes > limit_bytes:
            return False
        if self._claimed_by_others(writer, now) + needed_bytes <= limit_bytes:
            return False
        self._first_requests = {
            other: requested_at
            for other, requested_at in self._first_requests.items()
            if now - requested_at < _FORGET_REQUEST_SECONDS
        }
        return now - self._first_requests.setdefault(writer, now) <= _QUIET_SECONDS

    def admit(self, applicant: Applicant, limit_bytes: int, now: float) -> None:
        """Makes or renews a writer's claim on the memory. Call it for every message.

        Args:
            limit_bytes: What all writers may have together.

        Raises:
            DataError: There is no room for it.
        """
        writer, needed_bytes, has_written = applicant
        claim = self._claims.get(writer)
        if claim is None or needed_bytes > claim.needed_bytes:
            is_returning = has_written and claim is None
            taken_bytes = 0 if is_returning else self._claimed_by_others(writer, now)
            if taken_bytes + needed_bytes > limit_bytes:
                raise DataError(_refusal(needed_bytes, taken_bytes, limit_bytes))
        else:
            needed_bytes = claim.needed_bytes
        self._claims[writer] = _Claim(needed_bytes, now)

    def release(self, writer: int) -> None:
        """Ends the claim of a writer that has left."""
        self._claims.pop(writer, None)

    def _claimed_by_others(self, writer: int, now: float) -> int:
        return sum(
            claim.needed_bytes
            for other, claim in self._claims.items()
            if other != writer and now - claim.renewed_at <= _QUIET_SECONDS
        )


def _refusal(needed_bytes: int, taken_bytes: int, limit_bytes: int) -> str:
    others = f", of which other writers have {taken_bytes / 1e6:.0f} MB" if taken_bytes else ""
    return (
        f"its environments need {needed_bytes / 1e6:.0f} MB in the server, and "
        f"replay.open_blocks_mb is {limit_bytes / 1e6:.0f}{others}. "
        "Raise that, write from fewer environments, or add a shard, and then start a new writer"
    )
