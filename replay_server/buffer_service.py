"""Puts together the parts that serve one replay buffer, and runs them in threads of their own."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from sluice_client.network.connection import Connection
from sluice_client.wire.layout import Layout
from sluice_core.replay_spec import BufferSpec

from . import background
from .durability import archive_files, journal_files
from .durability.journal import Journal
from .ingest import flow_control
from .ingest.archiver import Archiver
from .ingest.inbox import Inbox
from .ingest.loop import IngestLoop
from .ingest.pipeline import Pipeline
from .ingest.publisher import Publisher
from .priorities import saved
from .priorities.service import PriorityService
from .priorities.step_priorities import StepPriorities
from .store import choice as store_choice
from .store.interface import ArchivingStore

_log = logging.getLogger("sluice")


@contextlib.contextmanager
def serving(
    buffer: BufferSpec,
    address: str,
    folder: Path | None,
    *,
    layout: Layout | None,
    run_id: str,
    settings: dict[str, str],
    on_failure: Callable[[str, Exception], None],
) -> Iterator[IngestLoop]:
    """Restores a buffer, and takes its clients' messages. Leaving blocks until it is saved.

    Args:
        buffer: The buffer, whose tables the Reverb server has.
        address: Where that server listens.
        folder: The buffer's own folder, or None to save nothing.
        layout: The fields of a row. None takes them from the first message.
        run_id: The identity of the run folder, or "" without one.
        settings: Text that clients compare with their own settings.
        on_failure: Is called in the buffer's thread if that fails, with its name and the error.
    """
    if folder is not None and not buffer.journaled:
        _warn_of_unserved_journal(folder / journal_files.FOLDER)
        folder = None
    with contextlib.ExitStack() as parts:
        connection = parts.enter_context(Connection(address, buffer.name))
        journal = None
        if folder is not None:
            journal_folder = folder / journal_files.FOLDER
            journal = parts.enter_context(Journal(journal_folder, buffer.capacity_steps))
        stream = connection.open_inserts()  # It ends with the connection.
        priorities = _load_priorities(buffer, folder)
        archive = None if journal is None else journal.archive
        store = parts.enter_context(
            store_choice.open_store(
                buffer,
                connection,
                stream,
                folder,
                priorities,
                archive=archive,
                on_failure=on_failure,
            )
        )
        archiver = None
        if journal is not None and isinstance(store, ArchivingStore):
            archiver = Archiver(store, journal, buffer.capacity_steps)
        flow = flow_control.for_buffer(buffer, store)
        pipeline = Pipeline(
            store, journal, layout=layout, silence_seconds=buffer.silence_seconds, archiver=archiver
        )
        publisher = Publisher(
            stream, pipeline, store, flow, buffer, run_id=run_id, settings=settings
        )
        ingest = IngestLoop(pipeline, store, flow, publisher)
        if priorities is not None:  # It ends after ingest, which may still give it updates.
            service = PriorityService(priorities, connection, folder, store.set_block_priorities)
            parts.enter_context(_serving_priorities(service, connection, on_failure))
        inbox = parts.enter_context(Inbox(connection))

        def run() -> None:
            ingest.run(inbox)
            if journal is not None:
                journal.log_size("Saved")

        with background.running("ingest", run, ask_to_finish=inbox.end, on_failure=on_failure):
            yield ingest


def _load_priorities(buffer: BufferSpec, folder: Path | None) -> StepPriorities | None:
    if not buffer.prioritized:
        return None
    earlier = saved.SavedPriorities.empty() if folder is None else saved.load(folder)
    return StepPriorities(buffer.priority_exponent, earlier)


@contextlib.contextmanager
def _serving_priorities(
    service: PriorityService,
    connection: Connection,
    on_failure: Callable[[str, Exception], None],
) -> Iterator[None]:
    with (
        Inbox(connection, connection.buffer_tables.priority_inbox) as inbox,
        background.running(
            "priorities", lambda: service.run(inbox), ask_to_finish=inbox.end, on_failure=on_failure
        ),
    ):
        yield


def _warn_of_unserved_journal(folder: Path) -> None:
    segments = journal_files.segment_files(folder)
    if segments or archive_files.saved_numbers(folder, archive_files.BLOCKS):
        _log.warning(
            "The replay that is saved in %s is not served, because replay.save is false or "
            "replay.read_once is true. It is left as it is.",
            folder,
        )
