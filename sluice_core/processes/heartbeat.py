"""How a supervisor tells that Python no longer runs in a child that is still alive.

A thread in the child writes a byte to a pipe several times a second. The bytes stop if native code
hangs while it holds the GIL, which no watchdog inside the child can notice.
"""

import contextlib
import os

_READ_BYTES = 1 << 16  # All that a pipe holds.
# A longer gap between two checks means that the supervisor itself was suspended, as by Ctrl-Z.
_LONGEST_GAP_SECONDS = 1.0


def open_pipe() -> tuple[int, int]:
    """Returns the supervisor's end and the child's end of a new pipe. Neither ever blocks."""
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


def send(pipe: int) -> None:
    """Sends one heartbeat, unless the pipe is full or the supervisor has gone."""
    with contextlib.suppress(OSError):
        os.write(pipe, b".")


def receive(pipe: int) -> bool:
    """Empties the pipe, and returns whether the child has sent a heartbeat or closed its end."""
    try:
        os.read(pipe, _READ_BYTES)
    except BlockingIOError:
        return False
    return True


class SilenceTimer:
    """Measures for how long no heartbeat has come, while the supervisor was there to check."""

    def __init__(self, now: float) -> None:
        self.seconds = 0.0
        self._checked_at = now

    def advance(self, now: float) -> None:
        """Adds the time since the last call."""
        self.seconds += min(now - self._checked_at, _LONGEST_GAP_SECONDS)
        self._checked_at = now

    def reset(self) -> None:
        """Starts again from zero."""
        self.seconds = 0.0
