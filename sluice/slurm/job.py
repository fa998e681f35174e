"""The batch step of a job that is spread over nodes. It runs one `srun` for each role."""

import contextlib
import logging
import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping

from sluice_client.errors import ConfigError, SluiceError, WaitTimeout
from sluice_client.waiting import Wait
from sluice_core.processes import cli, config_flags, exit_codes, flag_types
from sluice_core.processes.child_group import ACTOR_STOP_SECONDS, SAVE_SECONDS
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import SUPERVISOR_SIGNAL, StopRequest

from . import variables
from .announcements import announced_addresses

_log = logging.getLogger("sluice")

_ROLES = ("learner", "server", "actor")  # Their order in a script that does not give one.
_START_SECONDS = 600.0
_POLL_SECONDS = 0.2
_READ_BYTES = 1 << 16


def _define(flags: Flags) -> None:
    config_flags.add_config(flags)
    flags.add("run_dir", flag_types.path, "The run's folder.")
    flags.add("roles", _parse_roles, "The roles, in the order of the batch script's parts.")


def _parse_roles(flag: str, text: str) -> list[str]:
    roles = text.split(",")
    if sorted(roles) != sorted(_ROLES):
        raise ConfigError(f"{flag} must be {','.join(_ROLES)} in some order, but it is {text!r}.")
    return roles


def _run(flags: Flags, stop: StopRequest) -> int:
    config = flags.required("config")
    run_dir = flags.required("run_dir")
    roles = flags.roles or list(_ROLES)
    server_flags = [f"--config={config}", f"--run_dir={run_dir}"]
    # They stop in the reverse order: actors flush, the learner saves, and then the servers.
    with _job_step("server", roles, server_flags, SAVE_SECONDS) as servers:
        addresses = ",".join(_await_addresses(servers, stop))
        _log.info("The servers are at %s.", addresses)
        client_flags = [*server_flags, f"--server_address={addresses}"]
        with (
            _job_step("learner", roles, client_flags, SAVE_SECONDS) as learner,
            _job_step("actor", roles, client_flags, 2 * ACTOR_STOP_SECONDS) as actors,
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
    role: str, roles: list[str], task_flags: list[str], stop_seconds: float
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a role's tasks through srun. On leaving, gives them `stop_seconds` to save and exit.

    `roles` has all the roles, in the order of the job's parts.
    """
    srun = subprocess.Popen(
        srun_command(role, roles.index(role), task_flags, os.environ),
        env=variables.for_srun(os.environ),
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


def srun_command(
    role: str, part: int, task_flags: list[str], environment: Mapping[str, str]
) -> list[str]:
    """Returns the command that runs a role's tasks in the part of the job that has this number."""
    srun_options = [
        f"--het-group={part}",
        # One task that fails must not end the others, whatever the cluster's defaults are.
        "--kill-on-bad-exit=0",
        "--wait=0",
        "--mpi=none",
        "--export=ALL",
    ]
    # Some versions of srun do not inherit this. A part that counts its CPUs by GPU has none.
    cpus = environment.get(f"SLURM_CPUS_PER_TASK_HET_GROUP_{part}")
    if cpus is not None:
        srun_options.append(f"--cpus-per-task={cpus}")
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
