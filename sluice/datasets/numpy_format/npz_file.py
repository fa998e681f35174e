"""Reads the arrays of an .npz file in parts. NumPy's own reader loads each array whole."""

import contextlib
import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from sluice_client.errors import ConfigError

from .array_file import Header

_SUFFIX = ".npy"
_ENCRYPTED_FLAG = 0x1
_READABLE_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
# Other compression methods that zip programs use, by their numbers in the zip format.
_METHOD_NAMES = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ZIP_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
# NumPy parses an array's header as Python source.
_HEADER_ERRORS = (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError)


class NpzFile:
    """The `ArrayFile` of a zip archive of .npy files. `open_npz` makes one."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def names(self) -> list[str]:
        """Returns the name of each array, as `numpy.load` gives it."""
        members = self._archive.namelist()
        return [name.removesuffix(_SUFFIX) for name in members if name.endswith(_SUFFIX)]

    def header(self, name: str) -> Header:
        """Returns an array's shape and dtype. Raises `ConfigError` if its values are not there."""
        with self._open_member(name) as member:
            shape, _, dtype = _read_header(member)
            stored_bytes = self._archive.getinfo(name + _SUFFIX).file_size - member.tell()
        claimed_bytes = math.prod(shape) * dtype.itemsize
        if not dtype.hasobject and not 0 <= claimed_bytes <= stored_bytes:
            raise ConfigError(
                f"{self._archive.filename} is damaged: the header of {name} claims the shape "
                f"{shape}, which takes {claimed_bytes:,} bytes, but it holds {stored_bytes:,}. "
                "Copy or create it again."
            )
        return Header(shape, dtype)

    def read(self, name: str, batch_size: int) -> Iterator[np.ndarray]:
        """Yields an array in parts of `batch_size` entries. A single value is one entry."""
        with self._open_member(name) as member:
            shape, fortran_order, dtype = _read_header(member)
            length, *entry_shape = shape or (1,)
            if fortran_order:  # Its entries do not lie one after another.
                whole = np.frombuffer(member.read(), dtype).reshape(length, *entry_shape, order="F")
            for start in range(0, length, batch_size):
                if fortran_order:
                    yield whole[start : start + batch_size]
                else:
                    batch_shape = (min(batch_size, length - start), *entry_shape)
                    data = member.read(math.prod(batch_shape) * dtype.itemsize)
                    yield np.frombuffer(data, dtype).reshape(batch_shape)

    def _open_member(self, name: str) -> IO[bytes]:
        info = self._archive.getinfo(name + _SUFFIX)
        if info.flag_bits & _ENCRYPTED_FLAG:
            obstacle = "a password"
        elif info.compress_type not in _READABLE_METHODS:
            obstacle = _METHOD_NAMES.get(info.compress_type, f"method {info.compress_type}")
        else:
            return self._archive.open(info)
        raise ConfigError(
            f"{self._archive.filename} is zipped with {obstacle}, which NumPy's format does not "
            "allow. Unpack it, and pack its .npy files again with `zip` or numpy.savez."
        )


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[NpzFile]:
    """Opens the file, and turns any failure to read it into a `ConfigError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield NpzFile(archive)
    except ConfigError:
        raise
    except (*_ZIP_ERRORS, *_HEADER_ERRORS, MemoryError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ConfigError(
            f"Cannot read {path} as an .npz file: {cause}. Give a file from numpy.savez or "
            "`sluice export-replay`, a D4RL .hdf5 file, or the folder of a Minari dataset."
        ) from None


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Reads the header of an .npy file: its shape, whether it is in Fortran order, its dtype."""
    if npy.read_magic(member) == (1, 0):
        return npy.read_array_header_1_0(member)
    return npy.read_array_header_2_0(member)
