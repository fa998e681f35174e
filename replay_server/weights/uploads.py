"""Writes the pieces of packed nests to files as they arrive, so that they take no memory."""

import dataclasses
import errno
from collections.abc import Callable

from sluice_client.errors import SluiceError
from sluice_client.wire.weights import Piece, Publish

from .files import NewFile

MOST_UPLOADS = 64
SILENCE_SECONDS = 60.0  # After this long without a piece, an upload's publisher counts as dead.


@dataclasses.dataclass
class _Upload:
    id: int
    heard_at: float
    file: NewFile | None = None
    refusal: str | None = None  # It is kept for the last piece, since only that gets an answer.

    def discard_file(self) -> None:
        if self.file is not None:
            self.file.discard()
            self.file = None


class Uploads:
    """The nests that are under way, one for each publisher at most. It belongs to one thread.

    Args:
        new_file: Starts the file of an upload.
        most_bytes: The size of the largest packed nest that the server has the memory to serve.
    """

    def __init__(self, new_file: Callable[[], NewFile], most_bytes: int) -> None:
        self._new_file = new_file
        self._most_bytes = most_bytes
        self._uploads: dict[int, _Upload] = {}  # By publisher.

    def add(self, piece: Piece, data: memoryview, now: float) -> None:
        """Writes a piece. One that does not follow the last ends its upload."""
        if piece.offset == 0:
            self._drop(piece.publisher)
            # A nest of one piece is finished at once, so it needs no place.
            is_whole = isinstance(piece, Publish)
            if is_whole or len(self._uploads) < MOST_UPLOADS:
                self._uploads[piece.publisher] = _Upload(piece.id, now)
        upload = self._upload_of(piece)
        if upload is None:
            return
        upload.heard_at = now
        if upload.refusal is not None:
            return
        if piece.offset != (0 if upload.file is None else upload.file.packed_bytes):
            self._drop(piece.publisher)
            return
        try:
            self._write(upload, data)
        except SluiceError as error:
            upload.refusal = str(error)
            upload.discard_file()

    def finish(self, last: Piece) -> NewFile | None:
        """Hands over the file whose last piece has been added, or None if a piece was lost.

        Raises `SluiceError` if the nest was too large, or could not be written.
        """
        upload = self._upload_of(last)
        if upload is None:
            return None
        del self._uploads[last.publisher]
        if upload.refusal is not None:
            raise SluiceError(upload.refusal)
        return upload.file

    def drop_silent(self, now: float) -> None:
        """Removes the uploads whose publishers seem to have died."""
        for publisher, upload in list(self._uploads.items()):
            if now - upload.heard_at >= SILENCE_SECONDS:
                self._drop(publisher)

    def drop_all(self) -> None:
        """Removes every upload and its file."""
        for publisher in list(self._uploads):
            self._drop(publisher)

    def _upload_of(self, piece: Piece) -> _Upload | None:
        upload = self._uploads.get(piece.publisher)
        return upload if upload is not None and upload.id == piece.id else None

    def _write(self, upload: _Upload, data: memoryview) -> None:
        try:
            upload.file = upload.file or self._new_file()
            if upload.file.packed_bytes + len(data) > self._most_bytes:
                raise too_large(self._most_bytes)
            upload.file.append(data)
        except OSError as error:
            raise cannot_save(error) from None

    def _drop(self, publisher: int) -> None:
        upload = self._uploads.pop(publisher, None)
        if upload is not None:
            upload.discard_file()


def too_large(most_bytes: int) -> SluiceError:
    """Returns the refusal of weights that the server does not have the memory to serve."""
    return SluiceError(
        f"It has the memory for weights of {most_bytes:,} bytes, and these are larger. "
        "Give it three times their size, or publish them in parts, under several names."
    )


def cannot_save(error: OSError) -> SluiceError:
    """Returns the refusal of weights that could not be written."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    cause = f"its disk is full ({error.strerror})" if is_full else str(error)
    fix = "Free some space there" if is_full else "Fix that"
    return SluiceError(
        f"It cannot save the weights: {cause}. The version before is intact. "
        f"{fix}, and publish again."
    )
