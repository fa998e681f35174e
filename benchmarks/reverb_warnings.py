"""Counts the warnings that Reverb's writer gives when too many of its items are pending."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator

_STDERR = 2


@dataclasses.dataclass
class Warnings:
    """How many warnings there were. The count is set when the context ends."""

    count: int = 0


@contextlib.contextmanager
def counting_warnings() -> Iterator[Warnings]:
    """Captures the process's standard error, which Reverb writes to from outside Python."""
    warnings = Warnings()
    original = os.dup(_STDERR)
    with tempfile.TemporaryFile() as capture:
        os.dup2(capture.fileno(), _STDERR)
        try:
            yield warnings
        finally:
            os.dup2(original, _STDERR)
            os.close(original)
            capture.seek(0)
            warnings.count = capture.read().count(b"pending items is alarmingly high")
