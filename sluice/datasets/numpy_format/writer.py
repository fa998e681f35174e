"""Writes batches of steps as one uncompressed .npz file."""

import contextlib
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ..progress import Progress
from ..steps import BATCH_BYTES, Steps
from .version import VERSION, VERSION_ARRAY


def write(path: Path, batches: Iterable[Steps], written: Progress) -> None:
    """Writes the steps to a new file at `path`, and counts them in `written`."""
    write_arrays(path, written.follow(batches), written, description={})


def write_arrays(
    path: Path,
    batches: Iterable[dict[str, np.ndarray]],
    written: Progress,
    description: dict[str, np.ndarray],
) -> None:
    """Joins the batches' arrays by name, in a new file. Each batch must count itself in `written`.

    A zip file takes one array at a time, so each array first grows in a scratch file beside
    `path`. Raises `Interrupted` if the user asks to stop. The arrays of `description` are about the
    whole file, and are written as they are.
    """
    with contextlib.ExitStack() as stack:
        scratch_files: dict[str, IO[bytes]] = {}
        last_batch: Steps = {}
        for steps in batches:
            last_batch = steps
            for name, array in steps.items():
                if name not in scratch_files:
                    scratch = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                    scratch_files[name] = scratch
                scratch_files[name].write(array.tobytes())
        archive = stack.enter_context(zipfile.ZipFile(path, "x"))
        for name, array in ({VERSION_ARRAY: np.array(VERSION)} | description).items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, array)
        for name, scratch_file in scratch_files.items():
            # Closing each scratch file once it is copied gives its disk space back.
            with scratch_file, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_header(member, like=last_batch[name], length=written.steps)
                scratch_file.seek(0)
                while data := scratch_file.read(BATCH_BYTES):
                    member.write(data)
                    written.add(0)  # Ctrl-C must also end a long copy.


def _write_header(member: IO[bytes], like: np.ndarray, length: int) -> None:
    """Writes the .npy header of an array with `length` entries such as those of `like`."""
    header = npy.header_data_from_array_1_0(like)
    header["shape"] = (length, *like.shape[1:])
    header["fortran_order"] = False
    npy.write_array_header_1_0(member, header)
