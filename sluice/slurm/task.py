"""One Slurm task: a role's process, restarted if it dies."""

import contextlib
import logging
import os
import socket
import sys

from sluice.shadowing import unshadowed
from sluice_core.processes import children, cli
from sluice_core.processes.stopping import StopRequest

with unshadowed():
    from replay_server.backend import listener

_log = logging.getLogger("sluice")


def _define(flags: cli.Flags) -> None:
    flags.add_config()
    flags.add_text("role", "server, learner or actor.")
    flags.add_text("run_dir", "The run's folder.")
    flags.add_text("server_address", "The servers.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    config, role, run_dir = flags.load_config(), flags.required("role"), flags.folder()
    index = int(os.environ["SLURM_PROCID"])
    arguments = [f"--config={flags.config}"]
    with contextlib.ExitStack() as stack:
        if role == "server":
            # Other jobs may share the node, so no port can be fixed in advance.
            port = stack.enter_context(listener.reserved_port())
            tasks = os.environ["SLURM_NTASKS"]
            print(f"server {index} {tasks} {socket.gethostname()}:{port}", flush=True)
            # The first shard keeps replay where a run with one server has it.
            folder = run_dir / f"shard-{index}" if index else run_dir
            package = "replay_server"
            arguments += [f"--run_dir={folder}", f"--port={port}", "--listen=all", "--keep_serving"]
        else:
            package = "learner" if role == "learner" else "actors"
            arguments += [
                f"--server_address={flags.required('server_address')}",
                f"--run_dir={run_dir}" if role == "learner" else "--num_actors=1",
            ]
        name = role if role == "learner" else f"{role} {index}"
        child = children.Child(name, package, arguments, config, _log.info)
        stack.callback(children.stop_all, [child], None)  # The batch step has the deadline.
        while not stop.wait(0.2) and child.exit_code is None:
            child.poll()
    return children.failure_code([child]) or child.exit_code or 0


if __name__ == "__main__":
    command = cli.Command("Runs one role of a job from `sluice slurm`.", _define, _run)
    cli.main("python -m sluice.slurm.task", command, sys.argv[1:])
