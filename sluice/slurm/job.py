"""The batch step of a run that is spread over nodes: one `srun` for each role."""

import contextlib
import logging
import os
import select
import subprocess
import sys
from collections.abc import Iterator

from sluice_client.errors import SluiceError, WaitTimeout
from sluice_client.waiting import Wait
from sluice_core.processes import children, cli
from sluice_core.processes.stopping import SUPERVISOR_SIGNAL, StopRequest

_log = logging.getLogger("sluice")

_GROUPS = ("learner", "server", "actor")  # In the order of the batch script.
_START_SECONDS = 600.0
_SAVE_SECONDS = 600.0


def _define(flags: cli.Flags) -> None:
    flags.add_config()
    flags.add_text("run_dir", "The run's folder.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    shared = f"--config={flags.required('config')}", f"--run_dir={flags.folder()}"
    # They stop in the reverse order: actors flush, the learner saves, and then the servers.
    with _step("server", _SAVE_SECONDS, *shared) as servers:
        address = f"--server_address={','.join(_addresses(servers, stop))}"
        _log.info("The servers are at %s.", address.partition("=")[2])
        with (
            _step("learner", _SAVE_SECONDS, *shared, address) as learner,
            _step("actor", 2 * children.ACTOR_STOP_SECONDS, *shared, address) as actors,
        ):
            # Actors that exit 0 have seen the end of the run, and the learner is about to exit.
            while learner.poll() is None and servers.poll() is None and not actors.poll():
                if stop.wait(0.2):
                    break
    if learner.returncode == 0 and servers.returncode == 0:
        _log.info("Finished. The run is in %s.", flags.folder())
        return 0
    if stop.is_set():
        return stop.exit_code
    codes = [step.returncode for step in (learner, servers, actors)]
    _log.error("The run has stopped before its end. What was saved is in %s.", flags.folder())
    return next((code for code in codes if 0 < code < 128), 1)


@contextlib.contextmanager
def _step(role: str, stop_seconds: float, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    group = _GROUPS.index(role)
    cpus = os.environ.get(f"SLURM_CPUS_PER_TASK_HET_GROUP_{group}", "1")
    srun = subprocess.Popen(
        # One task that fails must not end the others, whatever the cluster's defaults are.
        ["srun", f"--het-group={group}", f"--cpus-per-task={cpus}", "--kill-on-bad-exit=0",
         "--wait=0", "--mpi=none", "--export=ALL",
         sys.executable, "-P", "-m", "sluice.slurm.task", f"--role={role}", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if role == "server" else None,
    )  # fmt: skip
    try:
        yield srun
    finally:
        srun.send_signal(SUPERVISOR_SIGNAL)  # srun passes this on. On SIGTERM it would kill.
        wait = Wait(f"the {role} step to save and exit", timeout_seconds=stop_seconds,
                    quiet_seconds=10.0)  # fmt: skip
        try:
            while srun.poll() is None:
                wait.pause()
        except WaitTimeout as error:
            _log.error("%s Killing it.", error)
            srun.kill()
            srun.wait()


def _addresses(servers: subprocess.Popen[bytes], stop: StopRequest) -> list[str]:
    """Each server's task prints `server SHARD SHARDS ADDRESS`."""
    assert servers.stdout is not None
    wait = Wait("Slurm to start the servers", timeout_seconds=_START_SECONDS, stop=stop,
                quiet_seconds=15.0)  # fmt: skip
    text = b""
    while True:
        wait.check()
        if not select.select([servers.stdout], [], [], 0.2)[0]:
            continue
        if not (more := os.read(servers.stdout.fileno(), 1 << 16)):
            raise SluiceError("The servers' step ended before they started. Its error is above.")
        text += more
        lines = [line.split() for line in text.decode(errors="replace").split("\n")[:-1]]
        found = [words for words in lines if len(words) == 4 and words[0] == "server"]
        if found and len(found) == int(found[0][2]):
            return [words[3] for words in sorted(found, key=lambda words: int(words[1]))]


COMMAND = cli.Command("Runs the roles of a job from `sluice slurm`.", _define, _run)
