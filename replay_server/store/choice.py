"""Chooses the kind of store for a buffer. The rest of the server names no kind."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_core.replay_spec import BufferSpec

from ..durability.archive import Archive
from .disk_store import DiskStore
from .interface import Priorities, Store
from .memory_store import MemoryStore
from .queue_position import QueuePosition
from .queue_store import QueueStore
from .read_positions import ReadPositions


@contextlib.contextmanager
def open_store(
    buffer: BufferSpec,
    connection: Connection,
    stream: InsertStream,
    folder: Path | None,
    priorities: Priorities | None,
    *,
    archive: Archive | None,
    on_failure: Callable[[str, Exception], None],
) -> Iterator[Store]:
    """Makes the empty store for a buffer, and runs any threads that it has.

    Args:
        buffer: The buffer to hold.
        connection: To this server's own Reverb.
        stream: Carries inserts over that connection.
        folder: Where the store saves what the journal cannot restore. With None, it saves nothing.
        priorities: Is told of the blocks, if the buffer is prioritized.
        archive: That of the buffer's journal, which a buffer on disk must have.
        on_failure: Is called in a thread of the store if that fails, with its name and the error.
    """
    if buffer.storage == "disk":
        assert archive is not None
        store = DiskStore(connection, buffer, archive, priorities)
        with store.feeding(on_failure):
            yield store
    else:
        yield _store_in_memory(buffer, connection, stream, folder, priorities)


def _store_in_memory(
    buffer: BufferSpec,
    connection: Connection,
    stream: InsertStream,
    folder: Path | None,
    priorities: Priorities | None,
) -> Store:
    if buffer.is_queue:
        position = QueuePosition()
        blocks = MemoryStore(connection, stream, buffer, None, None, on_read=position.record_read)
        return QueueStore(blocks, position, folder)
    read_positions = None
    if folder is not None and buffer.feeds_normalization_table:
        read_positions = ReadPositions(folder)
    return MemoryStore(connection, stream, buffer, priorities, read_positions)
