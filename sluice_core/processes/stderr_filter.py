"""Drops the harmless lines that libraries print to this process's standard error, as they come.

The filter is a process of its own, which runs this module. A thread would die in a crash of native
code, and take with it the last lines, which say why.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import TextIO

from sluice_core.log_filter import HARMLESS_LINE

from .stopping import stop_signals_blocked

_STDERR = 2  # The descriptor, since compiled libraries do not write through `sys.stderr`.
_DRAIN_SECONDS = 2.0


@contextlib.contextmanager
def filtered_stderr() -> Iterator[TextIO]:
    """Filters standard error, and yields a file that still writes straight to it."""
    with os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace") as unfiltered:
        # A service manager signals every process, but the lines about saving are still to come. So
        # the filter keeps these signals blocked all its life, and ends when its input does.
        with stop_signals_blocked():
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=unfiltered,
                start_new_session=True,  # Out of the reach of the terminal's signals.
            )
        assert process.stdin is not None
        with process.stdin:
            os.dup2(process.stdin.fileno(), _STDERR)
        try:
            yield unfiltered
        finally:
            with contextlib.suppress(OSError):  # The filter may have been killed.
                sys.stderr.flush()
            os.dup2(unfiltered.fileno(), _STDERR)
            # A process that an environment started may hold the pipe open.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_DRAIN_SECONDS)


def _copy_all_but_harmless_lines() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A service manager may send this too.
    for line in sys.stdin.buffer:
        if not HARMLESS_LINE.search(line.decode(errors="replace")):
            # If the terminal has gone, reading must go on, or the writer would fail too.
            with contextlib.suppress(OSError):
                os.write(sys.stdout.fileno(), line)


if __name__ == "__main__":
    _copy_all_but_harmless_lines()
