"""Passes on what a child process prints, with the child's name before each line."""

import contextlib
from collections.abc import Callable
from typing import IO

from sluice_core.log_filter import HARMLESS_LINE


def relay_output(output: IO[bytes], name: str, show: Callable[[str], None]) -> None:
    """Hands each line of `output` to `show`, apart from those that are known to be harmless.

    Blocks until `output` ends, and then closes it.
    """
    with output:
        for raw_line in output:
            line = raw_line.decode(errors="replace").rstrip()
            if HARMLESS_LINE.search(line):
                continue
            # If showing fails, reading must go on, or the child would block on a full pipe.
            with contextlib.suppress(OSError):
                show(f"[{name}] {line}")
