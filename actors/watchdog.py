"""The time limit on an actor's calls to its environments."""

import faulthandler
import logging
from collections.abc import Callable

from sluice_core.config.env import EnvConfig
from sluice_core.processes import exit_codes
from sluice_core.processes.stopping import StopRequest
from sluice_core.processes.watchdog import Watchdog

_log = logging.getLogger("sluice")

_STOP_SECONDS = 5.0  # For how long an environment may hold up an actor that is asked to stop.


def make_watchdog(env: EnvConfig, stop: StopRequest, before_exit: Callable[[], None]) -> Watchdog:
    """Returns a watchdog that ends the process if an environment hangs in native code.

    It calls `before_exit` first, in its own thread.
    """

    def end_process() -> None:
        _log.error(
            "An environment hangs in native code (env.step_timeout_seconds), "
            "so this actor flushes and exits."
        )
        faulthandler.dump_traceback()
        before_exit()
        stop.end_process(stop.exit_code if stop.is_set() else exit_codes.CRASH)

    return Watchdog(env.step_timeout_seconds, end_process, stop, _STOP_SECONDS)
