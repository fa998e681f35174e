"""How a supervisor tells that a child has frozen, or that other code than Sluice's has ended it.

A thread in the child writes a byte to a pipe several times a second. The bytes stop if native code
hangs while it holds the GIL, which no watchdog inside the child can notice.

The child's last byte is a farewell. Without one, its exit code says nothing: a simulator can call
C's `exit` with any number.
"""

import contextlib
import os

_BEAT = b"."
_FAREWELL = b"!"
_READ_BYTES = 1 << 16  # All that a pipe holds.
# A longer gap between two checks means that the supervisor itself was suspended, as by Ctrl-Z.
_LONGEST_GAP_SECONDS = 1.0


def open_pipe() -> tuple[int, int]:
    """Returns the supervisor's end and the child's end of a new pipe. Neither ever blocks."""
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


def send(pipe: int) -> None:
    """Sends one heartbeat, unless the pipe is full or the supervisor has gone."""
    with contextlib.suppress(OSError):
        os.write(pipe, _BEAT)


def send_farewell(pipe: int) -> None:
    """Tells the supervisor that this process is about to exit with a code of Sluice's choice."""
    with contextlib.suppress(OSError):
        os.write(pipe, _FAREWELL)


class Receiver:
    """The supervisor's end of one child's pipe.

    Attributes:
        has_farewell: Whether `receive` has come across the child's farewell.
    """

    def __init__(self, pipe: int) -> None:
        self.has_farewell = False
        self._pipe = pipe

    def receive(self) -> bool:
        """Empties the pipe, and returns whether the child has sent anything.

        A child that has closed its end can send nothing, and so always counts as having sent.
        """
        try:
            received = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if _FAREWELL in received:
            self.has_farewell = True
        return True

    def close(self) -> None:
        """Receives what is left in the pipe, and closes it."""
        self.receive()
        os.close(self._pipe)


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
