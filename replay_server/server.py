"""Puts a replay server together from its parts, and takes it apart again in the reverse order."""

import atexit
import contextlib
import logging
import threading
import time
from pathlib import Path
from typing import Self

from sluice_client.errors import ConfigError, Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.wire.blocks import BlockFormat
from sluice_core.monitoring import figures
from sluice_core.replay_spec import BufferSpec, ReplaySpec
from sluice_core.runs import locks, run_folder

from . import background, buffer_service
from .backend import listener, reverb_server, tables
from .backend.sole_client import sole_connection
from .durability import identity, snapshot_files
from .ingest.loop import IngestLoop
from .store import sizing
from .weights import service as weights_service

_log = logging.getLogger("sluice")

_STOP_POLL_SECONDS = 0.1
_WRITERS_POLL_SECONDS = 0.05
_GRACE_SECONDS_AFTER_RUN = 20.0
# For actors that have not written yet, and so are not waited for, to see that the run is over.
_LINGER_SECONDS = 1.0


class Server:
    """A replay server inside this process. It serves from when it is made until it is closed.

    Making one blocks until the saved replay has been restored.

    Threads: each buffer has an ingest thread, which owns its pipeline, journal and store. A
    prioritized buffer also has a thread for its priorities, and a buffer on disk has one that feeds
    each of its tables of draws. Another thread owns the named weights, and another the snapshots of
    plain tables. If any of them fails, it starts one more, which shuts the server down. `Inbox`,
    `InsertStream`, gRPC and Reverb have threads of their own, which touch none of those parts. Any
    thread may call the public methods.

    Args:
        spec: The tables to hold, and what to save of them.
        port: The port to listen on. 0 picks a free one.
        run_dir: Where replay is saved and restored from. Without it, nothing is saved.
        listen: "loopback", or "all" for every interface, with no authentication.

    Attributes:
        address: Where clients on this machine reach it, as HOST:PORT.
        port: The port that it listens on.

    Raises:
        ConfigError: The port or the folder is in use, the folder holds another run's replay, or
            the buffer would not fit in memory or on the disk.
    """

    def __init__(self, spec: ReplaySpec, *, port: int, run_dir: Path | None, listen: str) -> None:
        if listen not in ("loopback", "all"):
            raise ConfigError(f"--listen must be loopback or all, but it is {listen!r}.")
        if run_dir is None:
            _refuse_buffers_on_disk(spec)
        self._spec = spec
        self._run_dir = run_dir
        self._ingests: dict[str, IngestLoop] = {}  # By the buffer's name.
        self._failure: Exception | None = None  # The first error of a background thread.
        self._parts = contextlib.ExitStack()  # Only the thread that shuts the server down uses it.
        self._start_is_over = threading.Event()
        self._is_shutting_down = False
        self._shutdown_lock = threading.Lock()  # Guards `_is_shutting_down` and nothing else.
        self._has_shut_down = threading.Event()
        try:
            self._start(port, run_dir, loopback_only=listen == "loopback")
        finally:
            self._start_is_over.set()
        atexit.register(self.close)  # A script that just ends must not lose its replay.
        if listen == "all":
            _log.warning(
                "Serving on port %d of every interface. Reverb has no authentication: whoever "
                "reaches it can read replay and replace the policy.",
                self.port,
            )
        else:
            _log.info("Serving at %s, to this machine only.", self.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def serve(self, stop: threading.Event, *, until_done: bool, grace_seconds: float) -> None:
        """Blocks until it is time to close, and then gives the writers a while to flush.

        It also returns if a background thread has failed, whose error `close` then raises.

        Args:
            stop: Says that it is time to close.
            until_done: Whether it is also time once the learner says that its run is over.
            grace_seconds: The longest wait for writers after `stop`.
        """
        while not stop.wait(_STOP_POLL_SECONDS) and self._failure is None:
            if until_done and self._run_is_over():
                grace_seconds = _GRACE_SECONDS_AFTER_RUN
                break
        ingests = self._ingests.values()
        for ingest in ingests:
            ingest.stopping = True
        if self._run_is_over():
            time.sleep(_LINGER_SECONDS)
        deadline = time.monotonic() + grace_seconds
        while (
            any(ingest.state.live_writers for ingest in ingests)
            and self._failure is None
            and time.monotonic() < deadline
        ):
            time.sleep(_WRITERS_POLL_SECONDS)

    def figures(self) -> list[figures.Figure]:
        """The server's figures for monitoring. Blocks while it asks Reverb about the tables."""
        states = [ingest.state for ingest in self._ingests.values()]
        return figures.of_server(states, self._connection.tables())

    def close(self) -> None:
        """Stops the server, and waits until it has saved its replay.

        If one of its threads failed, this raises the error that ended it.
        """
        atexit.unregister(self.close)
        self._shut_down()
        failure = self._failure
        if failure is not None:
            self._failure = None
            raise failure

    def _start(self, port: int, run_dir: Path | None, *, loopback_only: bool) -> None:
        """Starts each part. If one cannot start, stops those that did."""
        spec = self._spec
        block_format = None
        if spec.buffer is not None and spec.layout is not None:
            # Reverb's tables are made before the store, and this format is their signature.
            block_format = sizing.plan_blocks(spec.buffer, spec.layout)
        with contextlib.ExitStack() as parts:
            self.port = parts.enter_context(listener.claimed_port(port))
            self.address = f"127.0.0.1:{self.port}"
            run_id = ""
            if run_dir is not None:
                parts.enter_context(locks.locked(run_dir / run_folder.SERVER_LOCK, "server"))
                run_id = identity.establish(run_dir / run_folder.REPLAY, spec)
                _warn_of_unserved_buffers(run_dir, spec)
            self._start_reverb(parts, block_format, loopback_only=loopback_only)
            if spec.buffers:
                self._start_weights(parts)
            # The last is `training_table`, so that once it has a state, the whole server is ready.
            for buffer in reversed(spec.buffers):
                self._start_buffer(parts, buffer, run_id)
            self._parts = parts.pop_all()

    def _start_reverb(
        self, parts: contextlib.ExitStack, block_format: BlockFormat | None, *, loopback_only: bool
    ) -> None:
        """Starts Reverb and connects to it. Restores plain tables, and starts saving them."""
        reverb_tables = tables.build(self._spec, block_format)
        interval = self._spec.snapshot_interval_seconds
        snapshots = None
        folders = None
        if self._run_dir is not None and interval is not None:
            from .durability.snapshots import Snapshots  # Imports TensorFlow.

            snapshots = Snapshots(
                self._run_dir / run_folder.REPLAY / snapshot_files.FOLDER, self._spec
            )
            folders = snapshots.prepare_restore(tables.describe(reverb_tables))
        parts.enter_context(
            reverb_server.serving(reverb_tables, self.port, folders, loopback_only=loopback_only)
        )
        self._connection = parts.enter_context(Connection(self.address))
        if snapshots is not None and interval is not None:
            finish = threading.Event()

            def save() -> None:
                snapshots.save_until(finish, self._connection, interval)
                # Whatever Reverb confirmed after the last snapshot would be lost.
                with sole_connection(self.port) as connection:
                    snapshots.save(connection)

            parts.enter_context(
                background.running(
                    "the snapshot", save, ask_to_finish=finish.set, on_failure=self._fail
                )
            )

    def _start_weights(self, parts: contextlib.ExitStack) -> None:
        """Finds the saved weights, and starts taking requests about them."""
        folder = None if self._run_dir is None else self._run_dir / run_folder.WEIGHTS
        parts.enter_context(weights_service.serving(self.address, folder, on_failure=self._fail))

    def _start_buffer(self, parts: contextlib.ExitStack, buffer: BufferSpec, run_id: str) -> None:
        """Restores a buffer from its journal, and starts taking its clients' messages."""
        folder = None if self._run_dir is None else run_folder.of_buffer(self._run_dir, buffer.name)
        is_main = buffer is self._spec.buffer
        service = buffer_service.serving(
            buffer,
            self.address,
            folder,
            layout=self._spec.layout if is_main else None,
            run_id=run_id,
            settings=self._spec.published_settings if is_main else {},
            on_failure=self._fail,
        )
        self._ingests[buffer.name] = parts.enter_context(service)

    def _fail(self, name: str, error: Exception) -> None:
        """Stops the server, since clients would wait for ever on one that still answers."""
        if self._failure is None:
            self._failure = error
            _log.error("The server is stopping, because %s failed: %s", name, error)
            # Shutting down waits for the thread that has failed, so another must do it.
            threading.Thread(target=self._shut_down, daemon=True).start()

    def _shut_down(self) -> None:
        """Blocks until every part has stopped. The first caller stops them, and others wait."""
        self._start_is_over.wait()  # A background thread can fail while later parts are starting.
        with self._shutdown_lock:
            is_first = not self._is_shutting_down
            self._is_shutting_down = True
        if not is_first:
            self._has_shut_down.wait()
            return
        try:
            self._parts.close()
        finally:
            self._has_shut_down.set()

    def _run_is_over(self) -> bool:
        if self._spec.buffer is None:
            return False
        try:
            learner = control.read_learner(self._connection)
        except (Unavailable, ConfigError):  # Neither is a reason to stop serving.
            return False
        return learner is not None and learner.status in ("done", "failed")


def _refuse_buffers_on_disk(spec: ReplaySpec) -> None:
    for buffer in spec.buffers:
        if buffer.storage == "disk":
            raise ConfigError(
                f"{buffer.key('storage')} is disk, but the server has no folder to keep it in. "
                "Give it --run_dir (run_dir in Python)."
            )


def _warn_of_unserved_buffers(run_dir: Path, spec: ReplaySpec) -> None:
    served = {buffer.name for buffer in spec.named_buffers}
    for name in run_folder.saved_buffers(run_dir):
        if name not in served:
            _log.warning(
                "The buffer that is saved in %s is not served, because the config has no "
                "replay.buffers.%s. It is left as it is.",
                run_folder.of_buffer(run_dir, name),
                name,
            )
