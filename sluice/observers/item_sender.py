"""Sends ready windows to plain tables, and again if the connection breaks before they land."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait
from sluice_client.wire import chunks, reverb_protocol

from .item_windows import Chunk, Windows


@dataclasses.dataclass
class _Batch:
    items: Any  # An InsertRequest with the items alone.
    chunks: list[Chunk]  # All that the items may refer to.
    kept: list[Chunk]  # All that later items may refer to.
    stream: InsertStream | None = None


class ItemSender:
    """Has one batch under way at most. A batch outlives a wait that is interrupted."""

    def __init__(self, address: str, tables: Sequence[str], priority: float) -> None:
        self._connection = Connection(address)
        self._tables = tables
        self._priority = priority
        self._stream: InsertStream | None = None
        self._batch: _Batch | None = None

    def start(self, episodes: Sequence[Windows], open_episodes: Sequence[Windows]) -> None:
        """Makes a batch of the windows that are ready. The one before must be confirmed."""
        ready = [episode for episode in episodes if episode.ready]
        if not ready:
            return
        items = reverb_protocol.InsertRequest()
        used: list[Chunk] = []
        for episode in ready:
            episode.seal()
            used += episode.chunks
            for start in episode.ready:
                trajectory = episode.trajectory(start)
                for table in self._tables:
                    item = items.items.add(key=chunks.new_key(), table=table)
                    item.priority = self._priority
                    item.trajectory.CopyFrom(trajectory)
        for episode in ready:
            episode.release()
        kept = [chunk for episode in open_episodes for chunk in episode.chunks]
        self._batch = _Batch(items, used, kept)

    def confirm(self, patience_seconds: float) -> bool:
        """Whether the batch, if there is one, is in the tables within the time."""
        if self._batch is None:
            return True
        try:
            self._stream = self._stream or self._connection.open_inserts()
            if self._batch.stream is not self._stream:
                self._send(self._batch, self._stream)
            if not self._stream.wait(patience_seconds):
                return False
        except Unavailable:
            self._stream = None
            return False
        self._batch = None
        return True

    def finish(self, timeout_seconds: float | None) -> None:
        """Blocks until the batch is in the tables."""
        wait = Wait(
            f"{' and '.join(self._tables)} at {self._connection.address} to take items",
            timeout_seconds=timeout_seconds,
            advice="The server is down, or a rate limiter is waiting for a reader.",
        )
        while not self.confirm(0.2):
            wait.pause()

    def close(self) -> None:
        self._connection.close()

    def _send(self, batch: _Batch, stream: InsertStream) -> None:
        # Items keep their keys, so Reverb takes one that it already has as an update.
        request = reverb_protocol.InsertRequest()
        request.CopyFrom(batch.items)
        for chunk in batch.chunks:
            if chunk.stream is not stream:
                request.chunks.append(chunk.proto)
                chunk.stream = stream
        request.keep_chunk_keys.extend(chunk.key for chunk in batch.kept if chunk.stream is stream)
        batch.stream = stream
        stream.send(request)
