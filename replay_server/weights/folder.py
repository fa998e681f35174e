"""Keeps the file of each name's latest weights, in the run folder or in a temporary one."""

import contextlib
import logging
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from sluice_client.errors import ConfigError, DataError, SluiceError
from sluice_core.runs import storage

from . import files
from .temporary_folder import temporary_folder
from .versions import History

_log = logging.getLogger("sluice")


class WeightsFolder:
    """The saved weights. Making one reads the files' heads. One thread uses it at a time.

    No state of the folder keeps it from being made. The folder itself is made by the first upload.

    Args:
        path: The folder. With None the files are temporary, and go when the context is left.

    Attributes:
        heads: The head of each file that is not known to be damaged, by name.
        refusals: Why each name whose file cannot be read, and is left alone, is out of use.
    """

    def __init__(self, path: Path | None) -> None:
        self.heads: dict[str, files.Head] = {}
        self.refusals: dict[str, str] = {}
        self._path = path
        self._is_durable = path is not None
        self._cleanup = contextlib.ExitStack()
        if path is not None:
            self._restore(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def new_file(self) -> files.NewFile:
        """Starts a file under a staging name. Raises `OSError` if it cannot."""
        if self._path is None:
            self._path = self._cleanup.enter_context(temporary_folder())
        if not self._path.is_dir():
            self._path.mkdir()
            self._sync(self._path.parent)
        return files.NewFile(self._path / f"{storage.STAGING_PREFIX}{secrets.token_hex(8)}")

    def commit(self, name: str, file: files.NewFile, history: History) -> None:
        """Makes a new file the name's own, and blocks until no crash can undo that.

        Raises `OSError`, with the earlier file in place, if it cannot be written.
        """
        head = file.finish(history, sync=self._is_durable)
        path = file.path.replace(self._path_of(name))
        self.heads[name] = head
        try:
            self._sync(path.parent)
        except OSError as error:  # It is too late to refuse, since the earlier file has gone.
            _log.error("%s may not outlast a power cut: %s", path, error)

    def read(self, name: str) -> Iterator[bytes]:
        """Yields the pieces of a name's packed nest.

        Raises:
            DataError: The file is damaged or missing. It is set aside, and gone from `heads`.
            SluiceError: It cannot be read now.
        """
        path = self._path_of(name)
        try:
            yield from files.read_pieces(path)
        except DataError as error:
            del self.heads[name]
            self._set_aside(name, error)
            raise
        except FileNotFoundError:
            del self.heads[name]
            _log.warning("Saved weights are missing: %s has been removed.", path)
            raise DataError(f"{path} is missing") from None
        except OSError as error:
            raise SluiceError(f"Cannot read {path}: {error.strerror}.") from None

    def _restore(self, folder: Path) -> None:
        try:
            storage.clear_staging(folder)
        except OSError as error:
            _log.warning("Cannot remove unfinished weights from %s: %s.", folder, error.strerror)
        for name, path in files.paths(folder).items():
            try:
                self.heads[name] = files.read_head(path)
            except DataError as error:
                self._set_aside(name, error)
            except ConfigError as error:
                self._refuse(name, str(error))
            except OSError as error:
                self._refuse(name, f"Cannot read {path}: {error.strerror}. Fix that, and restart.")
        if self.heads:
            _log.info("Found saved weights under %d names, in %s.", len(self.heads), folder)

    def _set_aside(self, name: str, damage: DataError) -> None:
        try:
            kept_as = storage.set_aside(self._path_of(name))
        except SluiceError as error:  # A new version would overwrite it.
            self._refuse(name, f"Saved weights are damaged: {damage}. {error}")
            return
        _log.warning(
            "Saved weights are damaged: %s. Kept the file as %s. Publish %r again.",
            damage,
            kept_as,
            name,
        )

    def _refuse(self, name: str, reason: str) -> None:
        self.refusals[name] = reason
        _log.warning("The weights %r are not served, and are left as they are. %s", name, reason)

    def _path_of(self, name: str) -> Path:
        assert self._path is not None  # There has been a file.
        return self._path / f"{name}{files.SUFFIX}"

    def _sync(self, folder: Path) -> None:
        if self._is_durable:
            storage.sync(folder)
