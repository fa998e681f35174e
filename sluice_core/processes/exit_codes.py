"""What the exit code of a Sluice process says about why it ended."""

import signal
from collections.abc import Iterable

from sluice_client.errors import ConfigError, SluiceError

CRASH = 1
# As in a shell, a process that a signal has stopped exits with this plus the signal's number.
SIGNAL_OFFSET = 128

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ORDERLY = {0} | {SIGNAL_OFFSET + number for number in _STOP_SIGNALS}
_PERMANENT_FAILURES = {ConfigError.exit_code, SluiceError.exit_code}


def after_signal(number: int) -> int:
    """Returns the exit code of a process that stopped and saved because of this signal."""
    return SIGNAL_OFFSET + number


def is_failure(code: int) -> bool:
    """Returns whether the process neither finished nor stopped because it was asked to."""
    return code not in _ORDERLY


def restart_may_help(code: int) -> bool:
    """Returns whether the process crashed or was killed, and did not give up by itself."""
    return is_failure(code) and code not in _PERMANENT_FAILURES


def of_supervisor(child_codes: Iterable[int]) -> int | None:
    """Returns what a supervisor exits with for its children's failures, or None if none failed.

    A config error comes before any other permanent failure, and both come before a crash.
    """
    failures = set(filter(is_failure, child_codes))
    if not failures:
        return None
    return min(failures & _PERMANENT_FAILURES, default=CRASH)
