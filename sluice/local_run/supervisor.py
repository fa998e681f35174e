"""Runs a replay server, a learner and actors as child processes, until the run ends."""

import logging
import sys
from pathlib import Path

from replay_server.backend import listener
from sluice_client.errors import Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_core.config.schema import Config
from sluice_core.monitoring import prometheus
from sluice_core.processes.child_group import (
    ACTOR_STOP_SECONDS,
    SAVE_SECONDS,
    ChildGroup,
    actor_silence_seconds,
    failure_code,
)
from sluice_core.processes.children import Child
from sluice_core.processes.progress_display import ProgressDisplay
from sluice_core.processes.stopping import StopRequest

from .server_watch import ServerWatch

_log = logging.getLogger("sluice")

_POLL_SECONDS = 0.2


def supervise_run(
    config: Config,
    config_file: Path,
    run_dir: Path,
    metrics: prometheus.Endpoint | None,
    stop: StopRequest,
) -> int:
    """Starts the roles, restarts any that crashes, shows progress, and returns an exit code.

    The roles read the config from `config_file`. Blocks until one of them has ended for
    good or `stop` is set, and then until all of them have saved and exited.
    """
    with (
        listener.reserved_port() as port,
        ProgressDisplay(config.learner, sys.stderr) as display,
    ):
        address = f"127.0.0.1:{port}"
        roles: list[Child] = []

        def show(line: str) -> None:
            if not is_first_notice_of_waiting(line, address):
                display.show(line)

        def start(group: ChildGroup, name: str, package: str, own_flags: list[str]) -> Child:
            arguments = [
                f"--config={config_file}",
                *own_flags,
                *prometheus.flags_for_child(metrics, len(roles)),
            ]
            child = group.start(name, package, arguments)
            roles.append(child)
            return child

        server_flags = [f"--run_dir={run_dir}", f"--port={port}", "--keep_serving"]
        learner_flags = [f"--run_dir={run_dir}", f"--server_address={address}"]
        actor_flags = [f"--server_address={address}", "--num_actors=1"]
        # They stop in the reverse order: actors flush, the learner saves, and then the server.
        with (
            ChildGroup(config, show, stop_seconds=SAVE_SECONDS) as servers,
            ChildGroup(config, show, stop_seconds=SAVE_SECONDS, depends_on=servers) as learners,
            ChildGroup(
                config,
                show,
                stop_seconds=ACTOR_STOP_SECONDS,
                max_silence_seconds=actor_silence_seconds(config),
                depends_on=servers,
            ) as actors,
            Connection(address) as connection,
        ):
            server = start(servers, "server", "replay_server", server_flags)
            learner = start(learners, "learner", "learner", learner_flags)
            for index in range(config.actors.count):
                start(actors, f"actor {index}", "actors", actor_flags)
            _log.info("To watch it: sluice status --server_address=%s --watch", address)
            server_watch = ServerWatch(server, connection)
            _poll_until_end(roles, server_watch, connection, display, stop)
            server_watch.await_restart()
        display.finish()
        return _report_end(roles, learner, run_dir, stop)


def is_first_notice_of_waiting(line: str, address: str) -> bool:
    """Returns whether a role's line is the first that `server_wait` logs for the run's server.

    That one is not shown, since on a busy host it is usual to wait a little while the server
    starts. A role's output reaches this process only as text, so the wording is all there is to go
    by, and a test holds it to that of `server_wait`.
    """
    return line.endswith(f"server at {address} (3 s so far).")


def _poll_until_end(
    roles: list[Child],
    server_watch: ServerWatch,
    connection: Connection,
    display: ProgressDisplay,
    stop: StopRequest,
) -> None:
    """Blocks until a role has ended for good, or this process or the server is told to stop."""
    while not stop.wait(_POLL_SECONDS) and all(role.exit_code is None for role in roles):
        for role in roles:
            role.poll()
        server = server_watch.read()
        if server is None:
            continue
        if server.stopping:
            break
        _update_display(connection, display)
    _update_display(connection, display)


def _update_display(connection: Connection, display: ProgressDisplay) -> None:
    try:
        learner = control.read_learner(connection)
    except Unavailable:
        return
    if learner is not None:
        display.update(learner.env_steps, learner.updates, learner.mean_return)


def _report_end(roles: list[Child], learner: Child, run_dir: Path, stop: StopRequest) -> int:
    """Tells the user why the run ended, and returns the exit code for that."""
    code = failure_code(roles)
    if code is not None:
        failed = " and ".join(role.name for role in roles if role.failed)
        _log.error(
            "The run has stopped, because %s failed. What was saved is in %s.", failed, run_dir
        )
        return code
    if learner.exit_code == 0:
        _log.info("Finished. The run is in %s.", run_dir)
        return 0
    _log.info("Stopped, with the run saved in %s. The same command resumes it.", run_dir)
    return stop.exit_code
