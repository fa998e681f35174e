"""Answers clients' requests about weights in a thread of its own, and publishes the directory."""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from sluice_client.errors import DataError, SluiceError, Unavailable
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire import chunks, weights
from sluice_client.wire.commands import Answer, Answers
from sluice_client.wire.tables import WEIGHTS_INBOX, WEIGHTS_STATE
from sluice_client.wire.weights import Directory, Entry, Label, Load, Piece, Publish, Remind
from sluice_core.once_log import OnceLog

from .. import background, process_memory
from ..ingest.inbox import Inbox
from . import uploads
from .folder import WeightsFolder
from .slots import Slots
from .versions import Versions

_log = logging.getLogger("sluice")

_SERVER_ID_BITS = 62
_POLL_SECONDS = 1.0
# Time for which this thread was busy, or stood still, must not count as silence of publishers.
_MOST_SECONDS_COUNTED_PER_PASS = 2.0
_SHARE_OF_MEMORY = 1 / 3  # A client that is still fetching one version keeps it beside the next.


@contextlib.contextmanager
def serving(
    address: str, folder: Path | None, *, on_failure: Callable[[str, Exception], None]
) -> Iterator[None]:
    """Serves named weights. Leaving blocks until the requests that have arrived are answered.

    Args:
        address: Where the Reverb server listens that has the weights' tables.
        folder: Where they are saved, or None to keep them only while the server runs.
        on_failure: Is called in the service's thread if that fails, with its name and the error.
    """
    affordable_bytes = int(process_memory.usable_bytes() * _SHARE_OF_MEMORY)
    most_bytes = min(affordable_bytes, weights.MOST_PACKED_BYTES)
    with Connection(address) as connection, WeightsFolder(folder) as saved:
        service = _Service(connection, saved, most_bytes)
        with (
            Inbox(connection, WEIGHTS_INBOX) as inbox,
            background.running(
                "the weights service",
                lambda: service.run(inbox),
                ask_to_finish=inbox.end,
                on_failure=on_failure,
            ),
        ):
            yield


class _Service:
    """Carries out one request at a time. Making one blocks until clients can read the directory.

    From then on, the thread that calls `run` owns it and all its parts. A request that cannot be
    carried out is refused, and only a failure of Reverb itself ends `run` with an error.
    """

    def __init__(self, connection: Connection, folder: WeightsFolder, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._uploads = uploads.Uploads(folder.new_file, most_bytes)
        self._slots = Slots(connection, most_bytes)
        self._versions = Versions()
        for name, head in folder.heads.items():
            self._versions.record(name, head.history)
        self._stream = connection.open_inserts()  # It ends with the connection.
        self._server_id = secrets.randbits(_SERVER_ID_BITS)
        self._answers = Answers()
        self._warnings = OnceLog()
        self._now = 0.0  # The seconds for which `run` has listened.
        self._publish_directory()

    def run(self, inbox: Inbox) -> None:
        """Blocks until the inbox has ended, and all that was in it is answered."""
        try:
            while not inbox.ended:
                self._receive_from(inbox)
                self._uploads.drop_silent(self._now)
        finally:
            self._uploads.drop_all()

    def _receive_from(self, inbox: Inbox) -> None:
        began = time.monotonic()
        for item in inbox.take(_POLL_SECONDS):
            try:
                if isinstance(item, DataError):
                    raise item
                request, data = weights.decode(item)
            except DataError as error:
                self._warnings.warn("Dropped an item of %s, because %s.", WEIGHTS_INBOX, error)
            else:
                self._receive(request, data)
        self._now += min(time.monotonic() - began, _MOST_SECONDS_COUNTED_PER_PASS)

    def _receive(self, request: weights.Request, data: memoryview) -> None:
        if isinstance(request, Piece):
            self._uploads.add(request, data, self._now)
        if not isinstance(request, Publish | Load | Remind):
            return
        answer: Answer
        try:
            answer = self._carry_out(request)
        except Unavailable:
            raise
        except SluiceError as error:
            answer = str(error)
            self._warnings.warn("Refused a request about weights. %s", error, about=answer[:40])
        self._answers = self._answers.with_answer(request.id, answer)
        self._publish_directory()

    def _carry_out(self, request: Publish | Load | Remind) -> int:
        if isinstance(request, Publish):
            return self._publish(request)
        if isinstance(request, Remind):
            self._versions.continue_after(request.name, request.version)
        elif request.name in self._folder.heads:
            if self._slots.slot_of(request.name) is None:
                self._load(request.name)
            self._slots.reserve(request.name)
        return 0

    def _publish(self, request: Publish) -> int:
        """Saves the nest that this request completes, and returns its version or `SEND_AGAIN`."""
        with contextlib.ExitStack() as cleanup:
            file = self._uploads.finish(request)
            if file is not None:
                cleanup.callback(file.discard)
            earlier_version = self._versions.earlier_version(request)
            if earlier_version is not None:
                return earlier_version
            if file is None:
                return weights.SEND_AGAIN
            if request.name in self._folder.refusals:
                raise SluiceError(self._folder.refusals[request.name])
            history = self._versions.after(request)
            try:
                self._folder.commit(request.name, file, history)
            except OSError as error:
                raise uploads.cannot_save(error) from None
        self._versions.record(request.name, history)
        self._load_unasked(request.name)
        return history.version

    def _load_unasked(self, name: str) -> None:
        try:
            self._load(name)
        except Unavailable:
            raise
        except SluiceError as error:  # They are saved, and a client that wants them will ask.
            _log.warning("The weights %r cannot be served now. %s", name, error)

    def _load(self, name: str) -> None:
        """Puts saved weights into a slot, or has the folder drop them if they are damaged."""
        head = self._folder.heads[name]
        if head.packed_bytes > self._most_bytes:
            raise uploads.too_large(self._most_bytes)
        label = Label(name, head.history.version, head.packed_bytes)
        with contextlib.suppress(DataError):  # The folder has reported it.
            self._slots.load(label, self._folder.read(name))

    def _publish_directory(self) -> None:
        entries = {
            name: Entry(head.history.version, self._slots.slot_of(name))
            for name, head in self._folder.heads.items()
        }
        directory = Directory(
            server_id=self._server_id,
            entries=entries,
            refusals=self._folder.refusals,
            answers=self._answers,
        )
        self._stream.send(chunks.bytes_request(WEIGHTS_STATE, msgspec.json.encode(directory)))
        self._stream.wait_until_confirmed(Wait("Reverb to take the directory of weights"))
