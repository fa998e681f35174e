"""Datasets as one .npz with D4RL's names, never all in memory. docs/datasets.md has the format."""

import contextlib
import itertools
import logging
import math
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field

from .columns import Column
from .progress import Progress
from .steps import BATCH_BYTES, NEXT, Steps, is_observation

_log = logging.getLogger("sluice")

VERSION = 1

_VERSION_NAME = "sluice_version"
_FLAGS = ("terminals", "timeouts", "unfinished")
_SYNONYMS = {
    "observations": ("obs",),
    "next_observations": ("next_obs",),
    "terminals": ("terminations", "terminated", "dones"),
    "timeouts": ("truncations", "truncated"),
}


def write(path: Path, batches: Iterable[Steps], written: Progress) -> None:
    # A zip file takes one array at a time, so each first grows in a scratch file.
    with contextlib.ExitStack() as stack:
        files: dict[str, IO[bytes]] = {}
        for steps in written.follow(batches):
            for name, array in steps.items():
                if name not in files:
                    files[name] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                files[name].write(array.tobytes())
        archive = stack.enter_context(zipfile.ZipFile(path, "x"))
        with archive.open(f"{_VERSION_NAME}.npy", "w") as member:
            npy.write_array(member, np.array(VERSION))
        for name, file in files.items():
            header = npy.header_data_from_array_1_0(steps[name])
            header |= {"shape": (written.steps, *steps[name].shape[1:]), "fortran_order": False}
            with file, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                file.seek(0)
                while data := file.read(BATCH_BYTES):
                    member.write(data)
                    written.add(0)


class Reader:
    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        self._path = path
        self._columns = {column.name: column for column in columns}
        self._columns["unfinished"] = Column(Field(("unfinished",), "bool"))
        self._observations = list(filter(is_observation, self._columns))
        self._columns |= {NEXT + name: self._columns[name] for name in self._observations}
        with self._archive() as archive:
            present = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            if _VERSION_NAME in present:
                with archive.open(f"{_VERSION_NAME}.npy") as member:
                    if (version := npy.read_array(member).tolist()) != VERSION:
                        raise ConfigError(
                            f"{path} has format {version}, and this release reads {VERSION}. "
                            "Upgrade Sluice."
                        )
            self._members = self._match(present)
            self._count = self._common_length(archive)
            self._flags, self._kept = self._episode_ends(archive)

    def __iter__(self) -> Iterator[Steps]:
        names = [name for name in self._members if name not in _FLAGS]
        size = max(BATCH_BYTES // sum(self._columns[name].field.nbytes for name in names), 1)
        with self._archive() as archive:
            parts = zip(*(self._read(archive, name, size) for name in names), strict=True)
            batches = (dict(zip(names, arrays, strict=True)) for arrays in parts)
            pairs = itertools.pairwise(itertools.chain(batches, [{}]))
            for start, (steps, later) in zip(itertools.count(0, size), pairs):
                here = slice(start, start + size)
                steps = steps | {name: flags[here] for name, flags in self._flags.items()}
                for name in (name for name in self._observations if NEXT + name not in steps):
                    following = np.concatenate([steps[name][1:], (later or steps)[name][:1]])
                    following[steps["terminals"]] = steps[name][steps["terminals"]]
                    steps[NEXT + name] = following
                if (kept := self._kept[here]).any():
                    yield {name: array[kept] for name, array in steps.items()}

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except ConfigError:
            raise
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise ConfigError(
                f"Cannot read {self._path} as an .npz file: {error}. Give a file from "
                "numpy.savez or `sluice export-replay`, or the folder of a Minari dataset."
            ) from None

    def _match(self, present: list[str]) -> dict[str, str]:
        """For each array that is wanted and present, its name in the file."""
        members = {}
        for name in self._columns:
            head, slash, rest = name.partition("/")
            choices = (word + slash + rest for word in (head, *_SYNONYMS.get(head, ())))
            if found := next((choice for choice in choices if choice in present), None):
                members[name] = found
        has_next = any(name.startswith(NEXT) for name in members)
        for name, column in self._columns.items():
            optional = column.optional or name in ("timeouts", "unfinished")
            if name not in members and not optional and (has_next or not name.startswith(NEXT)):
                raise ConfigError(
                    f"{self._path} has no array named {name}, only: {', '.join(present)}. "
                    "Add it, or give the config of the environment that made the dataset."
                )
        if unused := set(present) - {*members.values(), _VERSION_NAME, "start_missing"}:
            _log.info("Replay has no place for %s.", ", ".join(sorted(unused)))
        return members

    def _common_length(self, archive: zipfile.ZipFile) -> int:
        lengths = {}
        for name in self._members.values():
            with archive.open(f"{name}.npy") as member:
                shape, _, dtype = _read_header(member)
            if dtype.hasobject or not shape:
                raise ConfigError(
                    f"{name} holds {'pickled objects' if dtype.hasobject else 'a single value'}. "
                    "Save it as an array of numbers, with one entry for each step."
                )
            lengths[name] = shape[0]
        for name in (name for name in lengths if lengths[name] != lengths["rewards"]):
            raise ConfigError(
                f"{name} has {lengths[name]} entries, but rewards has {lengths['rewards']}. "
                "Give every array one entry for each step."
            )
        return lengths["rewards"]

    def _episode_ends(self, archive: zipfile.ZipFile) -> tuple[Steps, np.ndarray]:
        """The flags of every step, and which steps can be kept."""
        flags = {name: np.zeros(self._count, bool) for name in _FLAGS}
        for name in flags.keys() & self._members.keys() if self._count else ():
            flags[name] = np.concatenate(list(self._read(archive, name, BATCH_BYTES // 8)))
        terminals, timeouts, unfinished = flags.values()
        if self._members["terminals"] == "dones":  # By custom, that includes time limits.
            terminals &= ~timeouts
        unfinished[-1:] |= ~(terminals | timeouts)[-1:]
        unfinished &= ~terminals
        timeouts |= unfinished
        kept = np.ones(self._count, bool)
        if NEXT + self._observations[0] not in self._members:
            kept = terminals | ~timeouts
            moved = ~kept[1:] & ~(terminals | timeouts)[:-1]
            timeouts[:-1] |= moved
            unfinished[:-1] |= moved & unfinished[1:]
            if left_out := np.count_nonzero(~kept):
                _log.warning("With no next_observations, the last step of each episode that did "
                             "not terminate is left out: %d in all.", left_out)  # fmt: skip
        return flags, kept

    def _read(self, archive: zipfile.ZipFile, name: str, size: int) -> Iterator[np.ndarray]:
        label = self._members[name]
        with archive.open(f"{label}.npy") as member:
            shape, fortran_order, dtype = _read_header(member)
            if fortran_order:  # Its steps do not lie one after another.
                whole = np.frombuffer(member.read(), dtype).reshape(shape, order="F")
            for start in range(0, self._count, size):
                if fortran_order:
                    array = whole[start : start + size]
                else:
                    part = (min(size, self._count - start), *shape[1:])
                    data = member.read(math.prod(part) * dtype.itemsize)
                    array = np.frombuffer(data, dtype).reshape(part)
                yield self._columns[name].checked(array, label, start)


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(member) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(member)
