"""Reports the faults of an actor's environments, and ends the actor after too many.

A fault is a call to an environment that raises, hangs or gives a value that is not finite.
"""

import logging

from sluice_client.errors import DataError, SluiceError
from sluice_core.envs.task import Task
from sluice_core.processes.watchdog import Hung, Watchdog

_log = logging.getLogger("sluice")

STEPS_THAT_CLEAR_FAULTS = 1000  # An episode that gets this far counts as one that has finished.

_FAULTS_ALWAYS_LOGGED = 10  # After these, only the 16th, the 32nd and so on are.


class FaultLog:
    """Logs faults, less often as they add up. Its `call` arguments say whose call it was."""

    def __init__(self, task: Task, watchdog: Watchdog) -> None:
        self._task = task
        self._watchdog = watchdog
        self._total_faults = 0

    def check_stop(self, call: str, error: BaseException) -> bool:
        """Returns whether a stop cut the call short, and logs it if so. That is no fault."""
        is_stop = isinstance(error, Hung) and self._watchdog.is_stopping
        if is_stop:
            _log.warning("%s: it held up the stop. Left that call out.", call)
        return is_stop

    def explain(self, error: BaseException) -> str:
        """Says what went wrong in a call that ended with this error."""
        if isinstance(error, Hung):
            seconds = self._task.env.step_timeout_seconds
            return f"it hung for {seconds:g} s (env.step_timeout_seconds)"
        return f"it raised {error!r}"

    def record(self, call: str, problem: str, remedy: str, in_a_row: int, trace: str = "") -> None:
        """Logs a fault, or raises `SluiceError` if `in_a_row` is more than `max_restarts`."""
        self._total_faults += 1
        if self._total_faults == 1 and trace:
            _log.error("%s", trace.rstrip())
        if in_a_row > self._task.config.max_restarts:
            raise SluiceError(
                f"{call}: {problem}. It has failed {in_a_row} times without finishing an episode "
                "(max_restarts), so the actor stops. Fix the environment, then resume."
            )
        is_power_of_two = self._total_faults.bit_count() == 1
        if self._total_faults <= _FAULTS_ALWAYS_LOGGED or is_power_of_two:
            _log.warning(
                "%s: %s. Left that call out, and %s (fault %d).",
                call,
                problem,
                remedy,
                self._total_faults,
            )


def malformed(call: str, error: DataError) -> DataError:
    """Returns the error for a call whose result does not fit, which no new environment cures."""
    return DataError(f"{call}: {error}. Fix the environment.")
