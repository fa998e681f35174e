"""One Slurm task of a spread job. It runs one process of a role, and restarts it if it crashes."""

import logging
import math
import os
import socket
import sys

from sluice.shadowing import unshadowed
from sluice_core.config.schema import Config
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.child_group import ChildGroup, actor_silence_seconds, failure_code
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder

from .announcements import announcement

with unshadowed():
    from replay_server.backend import listener

_log = logging.getLogger("sluice")

_POLL_SECONDS = 0.2


def _define(flags: Flags) -> None:
    config_flags.add_config(flags)
    flags.add("role", flag_types.one_of("server", "learner", "actor"), "server, learner or actor.")
    flags.add("run_dir", flag_types.path, "The run's folder.")
    flags.add_text("server_address", "The servers, which the learner or an actor is given as is.")


def _run(flags: Flags, stop: StopRequest) -> int:
    config = config_flags.load_config(flags)
    role = flags.required("role")
    run_dir = flags.required("run_dir")
    index = int(os.environ["SLURM_PROCID"])
    arguments = [f"--config={flags.config}"]

    if role == "server":
        # Other jobs may share the node, so no port can be fixed in advance.
        with listener.reserved_port() as port:
            shard_count = int(os.environ["SLURM_NTASKS"])
            print(announcement(index, shard_count, f"{socket.gethostname()}:{port}"), flush=True)
            folder = run_folder.of_shard(run_dir, index)
            arguments += [f"--run_dir={folder}", f"--port={port}", "--listen=all", "--keep_serving"]
            return _supervise(f"server {index}", "replay_server", arguments, config, stop)

    arguments.append(f"--server_address={flags.required('server_address')}")
    if role == "learner":
        arguments.append(f"--run_dir={run_dir}")
        return _supervise("learner", "learner", arguments, config, stop)
    arguments.append("--num_actors=1")
    return _supervise(
        f"actor {index}", "actors", arguments, config, stop, actor_silence_seconds(config)
    )


def _supervise(
    name: str,
    package: str,
    arguments: list[str],
    config: Config,
    stop: StopRequest,
    max_silence_seconds: float = math.inf,
) -> int:
    """Runs one child until it has ended for good or `stop` is set, and returns the exit code."""
    # The batch step has the deadline for stopping.
    with ChildGroup(
        config, _log.info, stop_seconds=None, max_silence_seconds=max_silence_seconds
    ) as group:
        child = group.start(name, package, arguments)
        while not stop.wait(_POLL_SECONDS) and child.exit_code is None:
            child.poll()
    return failure_code([child]) or child.exit_code or 0


if __name__ == "__main__":
    command = cli.Command("Runs one role of a job from `sluice slurm`.", _define, _run)
    cli.main("python -m sluice.slurm.task", command, sys.argv[1:])
