"""The batch step of a job that is spread over nodes. It runs one `srun` for each role."""

import contextlib
import logging
import os
import select
import subprocess
import sys
from collections.abc import Iterator

from sluice_client.errors import SluiceError, WaitTimeout
from sluice_client.waiting import Wait
from sluice_core.processes import cli, config_flags, exit_codes, flag_types
from sluice_core.processes.child_group import ACTOR_STOP_SECONDS, SAVE_SECONDS
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import SUPERVISOR_SIGNAL, StopRequest

from .announcements import announced_addresses

_log = logging.getLogger("sluice")

_ROLES = ("learner", "server", "actor")  # In the order of the batch script's parts.
_START_SECONDS = 600.0
_POLL_SECONDS = 0.2
_READ_BYTES = 1 << 16


def _define(flags: Flags) -> None:
    config_flags.add_config(flags)
    flags.add("run_dir", flag_types.path, "The run's folder.")


def _run(flags: Flags, stop: StopRequest) -> int:
    config = flags.required("config")
    run_dir = flags.required("run_dir")
    server_flags = [f"--config={config}", f"--run_dir={run_dir}"]
    # They stop in the reverse order: actors flush, the learner saves, and then the servers.
    with _job_step("server", server_flags, SAVE_SECONDS) as servers:
        addresses = ",".join(_await_addresses(servers, stop))
        _log.info("The servers are at %s.", addresses)
        client_flags = [*server_flags, f"--server_address={addresses}"]
        with (
            _job_step("learner", client_flags, SAVE_SECONDS) as learner,
            _job_step("actor", client_flags, 2 * ACTOR_STOP_SECONDS) as actors,
        ):
            # Actors that exit 0 have seen the end of the run, and the learner is about to exit.
            while learner.poll() is None and servers.poll() is None and actors.poll() in (None, 0):
                if stop.wait(_POLL_SECONDS):
                    break

    if learner.returncode == 0 and servers.returncode == 0:
        _log.info("Finished. The run is in %s.", run_dir)
        return 0
    if stop.is_set():
        return stop.exit_code
    _log.error("The run has stopped before its end. What was saved is in %s.", run_dir)
    for step in (learner, servers, actors):
        if 0 < step.returncode < exit_codes.SIGNAL_OFFSET:
            return step.returncode
    return exit_codes.CRASH


@contextlib.contextmanager
def _job_step(
    role: str, task_flags: list[str], stop_seconds: float
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a role's tasks through srun. On leaving, gives them `stop_seconds` to save and exit."""
    srun = subprocess.Popen(
        _srun_command(role, task_flags),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if role == "server" else None,
    )
    try:
        yield srun
    finally:
        srun.send_signal(SUPERVISOR_SIGNAL)  # srun passes this on. On SIGTERM it would kill.
        wait = Wait(
            f"the {role} step to save and exit", timeout_seconds=stop_seconds, quiet_seconds=10.0
        )
        try:
            while srun.poll() is None:
                wait.pause()
        except WaitTimeout as error:
            _log.error("%s Killing it.", error)
            srun.kill()
            srun.wait()


def _srun_command(role: str, task_flags: list[str]) -> list[str]:
    part = _ROLES.index(role)
    cpus = os.environ.get(f"SLURM_CPUS_PER_TASK_HET_GROUP_{part}", "1")
    srun_options = [
        f"--het-group={part}",
        f"--cpus-per-task={cpus}",
        # One task that fails must not end the others, whatever the cluster's defaults are.
        "--kill-on-bad-exit=0",
        "--wait=0",
        "--mpi=none",
        "--export=ALL",
    ]
    task_command = [sys.executable, "-P", "-m", "sluice.slurm.task", f"--role={role}", *task_flags]
    return ["srun", *srun_options, *task_command]


def _await_addresses(servers: subprocess.Popen[bytes], stop: StopRequest) -> list[str]:
    """Blocks until every server's task has printed its address, and returns those."""
    assert servers.stdout is not None
    wait = Wait(
        "Slurm to start the servers", timeout_seconds=_START_SECONDS, stop=stop, quiet_seconds=15.0
    )
    output = b""
    while True:
        wait.check()
        readable, _, _ = select.select([servers.stdout], [], [], _POLL_SECONDS)
        if not readable:
            continue
        more = os.read(servers.stdout.fileno(), _READ_BYTES)
        if not more:
            raise SluiceError("The servers' step ended before they started. Its error is above.")
        output += more
        addresses = announced_addresses(output.decode(errors="replace"))
        if addresses is not None:
            return addresses


COMMAND = cli.Command("Runs the roles of a job from `sluice slurm`.", _define, _run)
