"""Keeps a batch step alive through the grace time of a pre-emption, so that Slurm requeues it.

With a `GraceTime`, Slurm signals a job when it chooses it, and requeues it only when that time is
over. A job that has saved and exited in between counts as failed. Waiting leaves the outcome to
Slurm, so `scancel`, `--no-requeue` and `PreemptMode=CANCEL` keep their meaning, as they would not
if the job requeued itself.
"""

import dataclasses
import logging
import os
import signal
import subprocess
import time

from sluice_client.errors import Interrupted, SluiceError
from sluice_client.waiting import Wait
from sluice_core.processes import cli
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest

_log = logging.getLogger("sluice")

# squeue shows a running job as SIGNALING until all its nodes have acknowledged a signal.
_RUNNING_STATES = ("RUNNING", "SIGNALING")
_SQUEUE_SECONDS = 30.0
_SQUEUE_ATTEMPTS = 3
_RETRY_SECONDS = 2.0
_POLL_SECONDS = 60.0  # Slurm's signal ends the wait. Polls only guard against its never coming.


def outlasting_grace_time(command: cli.Command) -> cli.Command:
    """Returns a command that runs this one, and then waits if it was cut short by a pre-emption."""

    def run(flags: Flags, stop: StopRequest) -> int:
        try:
            code = command.run(flags, stop)
        except Interrupted:
            code = stop.exit_code
        except SluiceError as error:  # The signal may end a step that has only just started.
            _log.error("%s", error)
            code = error.exit_code
        job_id = os.environ.get("SLURM_JOB_ID")
        if code != 0 and job_id is not None:
            _await_end_of_grace_time(job_id)
        return code

    return dataclasses.replace(command, run=run)


def shows_grace_time(squeue_output: str) -> bool:
    """Returns whether a job is in its grace time, given each part's state and time of pre-emption.

    Each line has the two for one part of the job. A time has digits, and the lack of one has none.
    """
    for line in squeue_output.splitlines():
        state, _, preempted_at = line.partition(" ")
        was_preempted = any(character.isdigit() for character in preempted_at)
        if state in _RUNNING_STATES and was_preempted:
            return True
    return False


def _await_end_of_grace_time(job_id: str) -> None:
    """Blocks for as long as the job is in a grace time. Call it in the main thread."""
    if not _is_in_grace_time(job_id):
        return
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Nothing is left to save.
    _log.info("Slurm is pre-empting this job. If it requeues the job, the run will resume.")
    wait = Wait("Slurm to end the grace time", quiet_seconds=_POLL_SECONDS)
    while _is_in_grace_time(job_id):
        wait.check()
        time.sleep(_POLL_SECONDS)


def _is_in_grace_time(job_id: str) -> bool:
    """Asks Slurm's controller. If that does not answer, logs a warning and returns False."""
    # The user's defaults for squeue could hide the job.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")
    }
    environment["SLURM_TIME_FORMAT"] = "standard"
    for _ in range(_SQUEUE_ATTEMPTS):
        try:
            output = subprocess.check_output(
                ["squeue", "--noheader", f"--jobs={job_id}", "--Format=State,PreemptTime"],
                stdin=subprocess.DEVNULL,
                env=environment,
                text=True,
                timeout=_SQUEUE_SECONDS,
            )
        except FileNotFoundError:
            break
        except (OSError, subprocess.SubprocessError):
            time.sleep(_RETRY_SECONDS)
        else:
            return shows_grace_time(output)
    _log.warning(
        "squeue did not say whether job %s is being pre-empted. If it is, submit it again.", job_id
    )
    return False
