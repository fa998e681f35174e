"""`sluice train`: a server, actors and a learner on this machine, supervised."""

import contextlib
import logging
import time
from pathlib import Path

from replay_server.backend import listener
from replay_server.durability import identity
from replay_server.store import memory
from sluice_client.errors import ConfigError, Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import buffer_spec, replay_spec
from sluice_core.envs.task import Task, describe
from sluice_core.monitoring import prometheus
from sluice_core.processes import children, cli
from sluice_core.processes.children import Child
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints, locks, run_folder, storage
from sluice_core.runs.resuming import initial_checkpoint, save_config, starting_points

from .progress_display import Display

_log = logging.getLogger("sluice")

_SAVE_SECONDS = 600.0
_RUN_PARTS = (
    run_folder.CONFIG,
    run_folder.METRICS,
    run_folder.EVALUATIONS,
    run_folder.TENSORBOARD,
    run_folder.STARTS,
    run_folder.REPLAY,
    checkpoints.FOLDER,
)


def _define(flags: cli.Flags) -> None:
    flags.add_config("num_actors", "flush_interval", "max_steps", "seed")
    flags.add_text("run_dir", "The run's folder. An earlier run in it resumes.")
    flags.add_switch("fresh", "Start over. The earlier run moves to a folder inside --run_dir.")
    flags.add_metrics_port()


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    run_dir = Path(flags.run_dir or "").expanduser()
    config = flags.load_config(fallback=run_dir / run_folder.CONFIG if flags.run_dir else None)
    task, metrics = describe(config), flags.metrics()
    memory.plan_blocks(buffer_spec(config), task.layout)
    _check_folder(flags.folder(), task, fresh=flags.fresh)
    with locks.locked(run_dir / "train.lock", "sluice train"):
        if flags.fresh:
            _move_aside(run_dir)
        save_config(run_dir, config)
        with (
            listener.reserved_port() as port,
            Display(config.learner.max_steps) as display,
        ):
            return _supervise(config, run_dir, port, metrics, display, stop)


def _check_folder(run_dir: Path, task: Task, *, fresh: bool) -> None:
    """Refuses what the roles would, before anything is changed or started."""
    locks.check_unlocked(run_dir / run_folder.LEARNER_LOCK, "learner")
    locks.check_unlocked(run_dir / run_folder.SERVER_LOCK, "server")
    if not fresh:
        starting_points(run_dir, task, quiet=True)
        identity.check(run_dir / run_folder.REPLAY, replay_spec(task.config, task.layout))
        return
    initial = initial_checkpoint(task.config)
    if initial and initial.path.resolve().parent == (run_dir / checkpoints.FOLDER).resolve():
        raise ConfigError(
            "learner.init_from is the run that --fresh would move. Choose another --run_dir."
        )


def _move_aside(run_dir: Path) -> None:
    if parts := [run_dir / name for name in _RUN_PARTS if (run_dir / name).exists()]:
        previous = run_dir / time.strftime("previous-%Y%m%d-%H%M%S")
        with storage.saving(previous):
            previous.mkdir()
            for path in parts:
                path.rename(previous / path.name)
        _log.info("Moved the earlier run to %s.", previous)


def _supervise(
    config: Config,
    run_dir: Path,
    port: int,
    metrics: prometheus.Endpoint | None,
    display: Display,
    stop: StopRequest,
) -> int:
    address = f"127.0.0.1:{port}"
    actors: list[Child] = []
    everyone: list[Child] = []

    def show(line: str) -> None:
        if not line.endswith(f"server at {address} (3 s so far)."):  # Usual on a busy host.
            display.show(line)

    def start(name: str, package: str, *arguments: str) -> Child:
        arguments = (f"--config={run_dir / run_folder.CONFIG}", *arguments)
        arguments += tuple(prometheus.flags_for_child(metrics, len(everyone)))
        everyone.append(Child(name, package, arguments, config, show))
        return everyone[-1]

    with contextlib.ExitStack() as stack:
        # They stop in the reverse order: actors flush, the learner saves, and then the server.
        server = start("server", "replay_server", f"--run_dir={run_dir}", f"--port={port}",
                       "--keep_serving")  # fmt: skip
        stack.callback(children.stop_all, [server], _SAVE_SECONDS)
        learner = start("learner", "learner", f"--run_dir={run_dir}", f"--server_address={address}")
        stack.callback(children.stop_all, [learner], _SAVE_SECONDS)
        stack.callback(children.stop_all, actors, children.ACTOR_STOP_SECONDS)
        for index in range(config.actors.count):
            actors.append(start(f"actor {index}", "actors", f"--server_address={address}",
                                "--num_actors=1"))  # fmt: skip
        _log.info("To watch it: sluice status --server_address=%s --watch", address)
        connection = stack.enter_context(Connection(address))
        while not stop.wait(0.2) and all(child.exit_code is None for child in everyone):
            for child in everyone:
                child.poll()
            if _show_progress(connection, display):
                break
        _show_progress(connection, display)
    display.finish()
    if (code := children.failure_code(everyone)) is not None:
        failed = " and ".join(child.name for child in everyone if child.failed)
        _log.error(
            "The run has stopped, because %s failed. What was saved is in %s.", failed, run_dir
        )
        return code
    if learner.exit_code == 0:
        _log.info("Finished. The run is in %s.", run_dir)
        return 0
    _log.info("Stopped, with the run saved in %s. The same command resumes it.", run_dir)
    return stop.exit_code


def _show_progress(connection: Connection, display: Display) -> bool:
    """Returns whether the server has been told to stop."""
    try:
        server, learner = control.read_server(connection), control.read_learner(connection)
    except Unavailable:
        return False
    if learner is not None:
        display.update(learner.env_steps, learner.mean_return)
    return server is not None and server.stopping


COMMAND = cli.Command("Trains on this machine, with a server, actors and a learner.", _define, _run)
