"""Turns complete windows into Reverb items, and works out what a stream needs to insert them."""

from collections.abc import Sequence
from typing import Any

from sluice_client.wire import chunks, reverb_protocol

from .settings import ItemSettings
from .windows import Chunk, EpisodeWindows


class ItemBatch:
    """The items of one flush, with the chunks of rows that they refer to.

    A server keeps chunks apart for each stream, and only for as long as it is asked to. So a batch
    sends a chunk once on each stream, and names those that later batches will refer to. The batch
    does no I/O, and is not thread-safe.

    Args:
        ready_episodes: The episodes whose ready windows the batch takes, in the order to send them.
        open_episodes: The episodes that may complete more windows later.

    Attributes:
        stream: The stream that the batch was last sent on, or None.
    """

    def __init__(
        self,
        ready_episodes: Sequence[EpisodeWindows],
        open_episodes: Sequence[EpisodeWindows],
        settings: ItemSettings,
    ) -> None:
        self.stream: object = None
        self._items = reverb_protocol.InsertRequest()  # A request with no chunks.
        self._used_chunks: list[Chunk] = []
        for episode in ready_episodes:
            episode.seal()
            self._used_chunks += episode.chunks
            self._add_items(episode, settings)
            episode.release()
        self._chunks_to_keep: list[Chunk] = []
        for episode in open_episodes:
            self._chunks_to_keep += episode.chunks

    def request_for(self, stream: object) -> Any:
        """Returns the request that inserts the items on this stream, and notes it as sent there.

        The items have the same keys each time, so Reverb takes one that it has as an update.
        """
        request = reverb_protocol.InsertRequest()
        request.CopyFrom(self._items)
        for chunk in self._used_chunks:
            if chunk.stream is not stream:
                request.chunks.append(chunk.proto)
                chunk.stream = stream
        keys_to_keep = [chunk.key for chunk in self._chunks_to_keep if chunk.stream is stream]
        request.keep_chunk_keys.extend(keys_to_keep)
        self.stream = stream
        return request

    def _add_items(self, episode: EpisodeWindows, settings: ItemSettings) -> None:
        for start in episode.ready:
            trajectory = episode.trajectory(start)
            for table in settings.tables:
                item = self._items.items.add(key=chunks.new_key(), table=table)
                item.priority = settings.priority
                item.trajectory.CopyFrom(trajectory)
