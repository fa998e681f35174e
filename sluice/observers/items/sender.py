"""Sends batches of items to a Reverb server, and sends them again if the connection breaks."""

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream

from .batch import ItemBatch


class ItemSender:
    """Delivers batches over one stream, which it replaces when it breaks.

    A batch must be confirmed before the next is given, since the server then drops the chunks that
    the batch does not ask it to keep. One thread uses the sender, but any thread may close it.
    """

    def __init__(self, address: str) -> None:
        self._connection = Connection(address)
        self._stream: InsertStream | None = None

    @property
    def unconfirmed(self) -> int | None:
        """How many items the server has yet to confirm, or None if there is no stream."""
        return None if self._stream is None else self._stream.pending

    def try_to_deliver(self, batch: ItemBatch, seconds: float) -> bool:
        """Sends the batch unless it is under way, and waits at most `seconds` for the server.

        Returns whether the batch is in its tables. Raises `SluiceError` if the server refused an
        item, for example because it lacks the table.
        """
        try:
            if self._stream is None:
                self._stream = self._connection.open_inserts()
            if batch.stream is not self._stream:
                self._stream.send(batch.request_for(self._stream))
            return self._stream.wait(seconds)
        except Unavailable:
            self._stream = None
            return False

    def is_server_answering(self) -> bool:
        """Asks the server a question that no rate limiter holds up, and waits for the answer."""
        try:
            self._connection.tables()
        except Unavailable:
            return False
        return True

    def close(self) -> None:
        """Closes the connection at once, whatever has not been confirmed."""
        stream = self._stream
        if stream is not None:
            stream.close()
        self._connection.close()
