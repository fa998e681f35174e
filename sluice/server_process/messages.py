"""What a `ReplayServer` and its process tell each other, as one line of JSON each.

The parent sends one `Start`, and later shuts its side of the socket to ask for a stop. The child
sends `Logged` at any time, `Started` once it serves, and last of all `Ended`.
"""

import builtins
import contextlib
import json
import traceback
from typing import Any, Self

import msgspec

from sluice_client import errors
from sluice_core.replay_spec import ReplaySpec

BYTES_PER_READ = 1 << 16


class Start(msgspec.Struct, frozen=True, tag=True):
    """The arguments of the server."""

    spec: ReplaySpec
    port: int
    run_dir: str | None
    listen: str


class Started(msgspec.Struct, frozen=True, tag=True):
    """The server has restored its replay, and is serving."""

    address: str
    port: int


class Logged(msgspec.Struct, frozen=True, tag=True):
    """A record for the `sluice` logger."""

    level: int
    text: str


class Failure(msgspec.Struct, frozen=True):
    """An exception, in a form from which the parent can raise it again.

    Attributes:
        class_names: Its class and that one's bases, the nearest first.
        error_number: The `errno` of an `OSError`.
        trace: Its traceback, unless it is a `SluiceError`, whose text says all.
    """

    class_names: list[str]
    text: str
    error_number: int | None
    trace: str | None

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Describes an exception."""
        is_expected = isinstance(error, errors.SluiceError)
        return cls(
            class_names=[base.__name__ for base in type(error).__mro__],
            text=str(error),
            error_number=error.errno if isinstance(error, OSError) else None,
            trace=None if is_expected else "".join(traceback.format_exception(error)),
        )

    def to_exception(self) -> Exception:
        """Returns an exception with the same text, of the nearest class of Sluice's or Python's."""
        error = Exception(self.text)
        for name in self.class_names:
            # Some classes are of other libraries, and some need more than a text.
            with contextlib.suppress(AttributeError, TypeError):
                error_class = getattr(errors, name, None) or getattr(builtins, name)
                error = error_class(self.text)
                break
        if isinstance(error, OSError) and self.error_number is not None:
            error.errno = self.error_number
        if self.trace is not None:
            error.add_note(f"In the server's process:\n{self.trace}")
        return error


class Ended(msgspec.Struct, frozen=True, tag=True):
    """The server has stopped, or could not start."""

    failure: Failure | None


Event = Started | Logged | Ended


def encode(message: Start | Event) -> bytes:
    """Returns a message's line."""
    # Unlike msgspec's, this encoder keeps infinities, and file names that are not UTF-8.
    return json.dumps(msgspec.to_builtins(message, enc_hook=_plain_number)).encode() + b"\n"


def decode_start(line: bytes) -> Start:
    """Reads the parent's line."""
    return msgspec.convert(json.loads(line), Start)


def decode_event(line: bytes) -> Event:
    """Reads one of the child's lines."""
    return msgspec.convert(json.loads(line), Event)


def _plain_number(numpy_number: Any) -> Any:
    return numpy_number.item()
