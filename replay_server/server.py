"""A Reverb server with Sluice's tables, and the threads that fill and save them."""

import atexit
import contextlib
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from sluice_client.errors import ConfigError, SluiceError, Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire.blocks import BlockFormat
from sluice_core.monitoring import figures
from sluice_core.replay_spec import BufferSpec, ReplaySpec
from sluice_core.runs import locks, run_folder

from .backend import binding, listener, tables
from .durability import identity, journal_files, snapshot_files
from .durability.journal import Journal
from .ingest.inbox import Inbox
from .ingest.pipeline import Ingest
from .store import memory
from .store.block_priorities import BlockPriorities
from .store.memory_store import MemoryStore

_log = logging.getLogger("sluice")


class Server:
    """A replay server inside this process. It serves from when it is made until it is closed.

    Args:
        spec: The tables to hold, and what to save of them.
        port: 0 picks a free one.
        run_dir: Where replay is saved and restored from. Without it, nothing is saved.
        listen: "loopback", or "all" for every interface, with no authentication.
    """

    def __init__(self, spec: ReplaySpec, *, port: int, run_dir: Path | None, listen: str) -> None:
        if listen not in ("loopback", "all"):
            raise ConfigError(f"--listen must be loopback or all, but it is {listen!r}.")
        self._spec = spec
        self._folder = None if run_dir is None else run_dir / run_folder.REPLAY
        self._ingest: Ingest | None = None
        self._failure: BaseException | None = None
        blocks = None
        if spec.buffer is not None and spec.layout is not None:
            blocks = memory.plan_blocks(spec.buffer, spec.layout)
        self._stack = contextlib.ExitStack()
        self._closing = threading.Lock()
        with contextlib.ExitStack() as stack, self._closing:
            self.port = stack.enter_context(listener.claimed_port(port))
            self.address = f"127.0.0.1:{self.port}"
            run_id = ""
            if run_dir is not None and self._folder is not None:
                lock = run_dir / run_folder.SERVER_LOCK
                stack.enter_context(locks.locked(lock, "server"))
                run_id = identity.establish(self._folder, spec)
            self._start_reverb(stack, blocks, loopback_only=listen == "loopback")
            if spec.buffer is not None:
                self._start_ingest(stack, run_id, spec.buffer)
            self._stack = stack.pop_all()
        atexit.register(self.close)  # A script that just ends must not lose its replay.
        if listen == "all":
            _log.warning(
                "Serving on port %d of every interface. Reverb has no authentication: whoever "
                "reaches it can read replay and replace the policy.", self.port,
            )  # fmt: skip
        else:
            _log.info("Serving at %s, to this machine only.", self.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Saves and stops. Raises what went wrong in the background, if anything did."""
        atexit.unregister(self.close)
        self._shut_down()
        if (failure := self._failure) is not None:
            self._failure = None
            raise failure

    def _shut_down(self) -> None:
        with self._closing:
            self._stack.close()

    def _start_reverb(
        self, stack: contextlib.ExitStack, blocks: BlockFormat | None, *, loopback_only: bool
    ) -> None:
        built = tables.build(self._spec, blocks)
        interval = self._spec.snapshot_interval_seconds
        snapshots = None
        folder = os.path.join(tempfile.gettempdir(), f"sluice-{os.urandom(8).hex()}")
        fallback = None
        if self._folder is not None and interval is not None:
            from .durability.snapshots import Snapshots

            snapshots = Snapshots(self._folder / snapshot_files.FOLDER, self._spec)
            folder, fallback = snapshots.checkpointer_folders(built)
        reverb = binding.load()
        checkpointer = reverb.create_default_checkpointer(folder, "", fallback)
        stack.callback(reverb.Server(built, self.port, checkpointer).Stop)
        listener.restrict(self.port, loopback_only=loopback_only)
        self._connection = stack.enter_context(Connection(self.address))
        if snapshots is not None:
            closing = threading.Event()

            def save_periodically() -> None:
                while not closing.wait(interval):
                    try:
                        snapshots.save(self._connection)
                    except SluiceError as error:  # Stopping now would lose the tables.
                        _log.error("%s The server carries on, and will try again.", error)
                snapshots.save(self._connection)

            self._in_background(stack, "the snapshot", save_periodically, closing.set)

    def _start_ingest(self, stack: contextlib.ExitStack, run_id: str, buffer: BufferSpec) -> None:
        journal = None
        if self._folder is not None and buffer.journaled:
            folder = self._folder / journal_files.FOLDER
            journal = stack.enter_context(Journal(folder, buffer.capacity_steps))
        priorities = None
        if buffer.prioritized:
            priorities = BlockPriorities(None if journal is None else self._folder)
        writer = MemoryStore(self._connection, buffer, priorities)
        ingest = self._ingest = Ingest(self._spec, buffer, run_id, writer, journal)
        inbox = Inbox(self._connection)

        def run() -> None:
            ingest.run(inbox)
            if journal is not None:
                journal.report("Saved")

        self._in_background(stack, "ingest", run, inbox.end)

    def _in_background(
        self,
        stack: contextlib.ExitStack,
        name: str,
        work: Callable[[], None],
        ask_to_finish: Callable[[], None],
    ) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:
                if self._failure is None:
                    self._failure = error
                    _log.error("The server is stopping, because %s failed: %s", name, error)
                    # Clients would otherwise wait for ever on a server that still answers.
                    threading.Thread(target=self._shut_down, daemon=True).start()

        def finish() -> None:
            ask_to_finish()
            wait = Wait(f"{name} to finish saving")
            while thread.is_alive():
                thread.join(0.5)
                wait.check()

        thread = threading.Thread(target=run, name=f"sluice {name}", daemon=True)
        thread.start()
        stack.callback(finish)

    def serve(self, stop: threading.Event, *, until_done: bool, grace_seconds: float) -> None:
        """Blocks until it is time to close, and then gives the writers a while to flush."""
        while not stop.wait(0.1) and self._failure is None:
            if until_done and self._run_is_over():
                grace_seconds = 20.0
                break
        if self._ingest is not None:
            self._ingest.stopping = True
            if self._run_is_over():
                time.sleep(1.0)  # For actors that are not writers to hear of it.
            deadline = time.monotonic() + grace_seconds
            while self._failure is None and time.monotonic() < deadline:
                if not self._ingest.state.actors:
                    break
                time.sleep(0.05)

    def figures(self) -> list[figures.Figure]:
        state = None if self._ingest is None else self._ingest.state
        return figures.of_server(state, self._connection.tables())

    def _run_is_over(self) -> bool:
        try:
            learner = control.read_learner(self._connection)
        except (Unavailable, ConfigError):  # Neither is a reason to stop serving.
            return False
        return learner is not None and learner.status in ("done", "failed")
