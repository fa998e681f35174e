"""Keeps an environment whose constructor hangs from holding up its process for ever.

Nearly every command begins by making an environment, to read its spaces. That has to be done in
the main thread, which many simulators insist on.
"""

import contextlib
import faulthandler
import logging
import traceback
from collections.abc import Iterator

from sluice_client.errors import Interrupted, WaitTimeout

from . import exit_codes, watchdog
from .stopping import StopRequest
from .watchdog import Hung, Watchdog

_log = logging.getLogger("sluice")

_LEAST_SECONDS = 10.0  # However quick its steps are, the first environment has modules to import.
_STOP_SECONDS = 0.2
_LAST_RESORT_MARGIN_SECONDS = 5.0

_command_stop: StopRequest | None = None  # None in a user's script, which Sluice must not end.


def run_as_command(stop: StopRequest) -> None:
    """Lets `time_limit` obey `stop`, and end this process if nothing else gets it out of a hang."""
    global _command_stop
    _command_stop = stop


@contextlib.contextmanager
def time_limit(env_id: str, step_timeout_seconds: float) -> Iterator[None]:
    """Limits the time that the making of an environment may take.

    It does nothing where there is a watchdog already, as in an actor's loop, or cannot be one.

    Raises:
        WaitTimeout: The time has passed.
        Interrupted: The command was asked to stop.
    """
    if not watchdog.is_available():
        yield
        return
    seconds = max(step_timeout_seconds, _LEAST_SECONDS)
    timeout = WaitTimeout(
        f"env.id: gave up making {env_id} after {seconds:g} s. Where it hangs is shown above. "
        "Fix the environment or, if it is only slow, raise env.step_timeout_seconds."
    )
    if _command_stop is None:
        limit = _in_script(seconds, timeout)
    else:
        limit = _in_command(seconds, timeout, _command_stop)
    with limit:
        yield


@contextlib.contextmanager
def _in_script(seconds: float, timeout: WaitTimeout) -> Iterator[None]:
    def report_stuck() -> None:
        _log.error("An environment's constructor hangs in native code, which cannot be ended.")

    try:
        with Watchdog(seconds, report_stuck).running() as limit, limit:
            yield
    except Hung as hung:
        raise timeout from hung


@contextlib.contextmanager
def _in_command(seconds: float, timeout: WaitTimeout, stop: StopRequest) -> Iterator[None]:
    if stop.supervised:  # The supervisor has made one itself, so another try may well succeed.
        timeout.exit_code = exit_codes.CRASH

    def end_process() -> None:
        if stop.is_set():
            stop.end_process(stop.exit_code)
        faulthandler.dump_traceback()
        _log.error("%s", timeout)
        stop.end_process(timeout.exit_code)

    limit = Watchdog(seconds, end_process, stop.confirmed, _STOP_SECONDS)
    # Only this timer still runs if the constructor hangs while it holds the GIL.
    last_resort_seconds = seconds + watchdog.ESCAPE_SECONDS + _LAST_RESORT_MARGIN_SECONDS
    faulthandler.dump_traceback_later(last_resort_seconds, exit=True)
    try:
        with stop.nothing_to_save(), limit.running(), limit:
            yield
    except Hung:
        if stop.is_set():
            raise Interrupted from None
        _log.error("%s", traceback.format_exc().rstrip())
        raise timeout from None
    finally:
        faulthandler.cancel_dump_traceback_later()
