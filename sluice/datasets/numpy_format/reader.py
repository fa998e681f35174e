"""Reads an .npz file as batches of steps, whether Sluice or a user's own script wrote it."""

import contextlib
import itertools
import logging
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field

from ..columns import Column
from ..steps import BATCH_BYTES, NEXT_PREFIX, Steps, ends_episode, is_observation
from .version import VERSION, VERSION_ARRAY

_log = logging.getLogger("sluice")

_END_FLAGS = ("terminals", "timeouts", "unfinished")
_WIDEST_FLAG_BYTES = 8  # A user's file may hold flags as float64.
_SYNONYMS = {
    "observations": ("obs",),
    "next_observations": ("next_obs",),
    "terminals": ("terminations", "terminated", "dones"),
    "timeouts": ("truncations", "truncated"),
}


class Reader:
    """The steps of an .npz file, in batches. Each iteration reads the file from its start.

    Making a reader checks the arrays' names and lengths, and iterating checks their values. Both
    raise `ConfigError`, which names the array at fault.

    Args:
        path: The file.
        columns: The fields of replay that the file must fill.
    """

    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        self._path = path
        self._columns = {column.name: column for column in columns}
        self._columns["unfinished"] = Column(Field(("unfinished",), "bool"))
        self._observation_names = list(filter(is_observation, self._columns))
        for name in self._observation_names:
            self._columns[NEXT_PREFIX + name] = self._columns[name]
        with self._open_archive() as archive:
            members = archive.namelist()
            present = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
            if VERSION_ARRAY in present:
                self._check_version(archive)
            self._stored_names = self._find_arrays(present)
            self._length = self._common_length(archive)
            self._end_flags = self._read_end_flags(archive)
        self._has_next_observations = NEXT_PREFIX + self._observation_names[0] in self._stored_names
        if self._has_next_observations:
            self._kept = np.ones(self._length, bool)
        else:
            self._kept = _leave_out_truncated_steps(self._end_flags)

    def __iter__(self) -> Iterator[Steps]:
        names = [name for name in self._stored_names if name not in _END_FLAGS]
        step_bytes = sum(self._columns[name].field.nbytes for name in names)
        batch_size = max(BATCH_BYTES // step_bytes, 1)
        with self._open_archive() as archive:
            readers = [self._read_array(archive, name, batch_size) for name in names]
            parts = zip(*readers, strict=True)
            batches = (dict(zip(names, arrays, strict=True)) for arrays in parts)
            with_successors = itertools.pairwise(itertools.chain(batches, [{}]))
            for number, (batch, next_batch) in enumerate(with_successors):
                span = slice(number * batch_size, (number + 1) * batch_size)
                steps = batch | {name: flags[span] for name, flags in self._end_flags.items()}
                if not self._has_next_observations:
                    for name in self._observation_names:
                        steps[NEXT_PREFIX + name] = _next_observations(name, steps, next_batch)
                kept = self._kept[span]
                if kept.any():
                    yield {name: array[kept] for name, array in steps.items()}

    @contextlib.contextmanager
    def _open_archive(self) -> Iterator[zipfile.ZipFile]:
        """Opens the file, and turns any failure to read it into a `ConfigError`."""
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

    def _check_version(self, archive: zipfile.ZipFile) -> None:
        with archive.open(f"{VERSION_ARRAY}.npy") as member:
            version = npy.read_array(member).tolist()
        if version != VERSION:
            raise ConfigError(
                f"{self._path} has format {version}, and this release reads {VERSION}. "
                "Upgrade Sluice."
            )

    def _find_arrays(self, present: list[str]) -> dict[str, str]:
        """Maps each wanted array that the file has to its name there, which may be a synonym."""
        stored_names = {}
        for name in self._columns:
            matches = [spelling for spelling in _spellings(name) if spelling in present]
            if matches:
                stored_names[name] = matches[0]
        # A file has the next value of every part of the observation, or of none.
        has_any_next = any(name.startswith(NEXT_PREFIX) for name in stored_names)
        for name, column in self._columns.items():
            is_optional = (
                column.optional
                or name in ("timeouts", "unfinished")
                or (name.startswith(NEXT_PREFIX) and not has_any_next)
            )
            if name not in stored_names and not is_optional:
                raise ConfigError(
                    f"{self._path} has no array named {name}, only: {', '.join(present)}. "
                    "Add it, or give the config of the environment that made the dataset."
                )
        unused = set(present) - {*stored_names.values(), VERSION_ARRAY, "start_missing"}
        if unused:
            _log.info("Replay has no place for %s.", ", ".join(sorted(unused)))
        return stored_names

    def _common_length(self, archive: zipfile.ZipFile) -> int:
        """The number of steps, for which every array must have one entry."""
        lengths = {}
        for name in self._stored_names.values():
            with archive.open(f"{name}.npy") as member:
                shape, _, dtype = _read_header(member)
            if dtype.hasobject or not shape:
                content = "pickled objects" if dtype.hasobject else "a single value"
                raise ConfigError(
                    f"{name} holds {content}. "
                    "Save it as an array of numbers, with one entry for each step."
                )
            lengths[name] = shape[0]
        for name, length in lengths.items():
            if length != lengths["rewards"]:
                raise ConfigError(
                    f"{name} has {length} entries, but rewards has {lengths['rewards']}. "
                    "Give every array one entry for each step."
                )
        return lengths["rewards"]

    def _read_end_flags(self, archive: zipfile.ZipFile) -> Steps:
        """The `_END_FLAGS` of the whole dataset, completed so that every episode has an end."""
        flags = {name: np.zeros(self._length, bool) for name in _END_FLAGS}
        for name in _END_FLAGS:
            if self._length and name in self._stored_names:
                parts = self._read_array(archive, name, BATCH_BYTES // _WIDEST_FLAG_BYTES)
                flags[name] = np.concatenate(list(parts))
        if self._stored_names["terminals"] == "dones":  # By custom, that includes time limits.
            flags["terminals"] &= ~flags["timeouts"]
        flags["unfinished"][-1:] |= ~ends_episode(flags)[-1:]
        flags["unfinished"] &= ~flags["terminals"]
        flags["timeouts"] |= flags["unfinished"]
        return flags

    def _read_array(
        self, archive: zipfile.ZipFile, name: str, batch_size: int
    ) -> Iterator[np.ndarray]:
        """Yields one array in batches, each checked and converted for its column."""
        stored_name = self._stored_names[name]
        with archive.open(f"{stored_name}.npy") as member:
            shape, fortran_order, dtype = _read_header(member)
            if fortran_order:  # Its steps do not lie one after another.
                whole = np.frombuffer(member.read(), dtype).reshape(shape, order="F")
            for start in range(0, self._length, batch_size):
                if fortran_order:
                    array = whole[start : start + batch_size]
                else:
                    batch_shape = (min(batch_size, self._length - start), *shape[1:])
                    data = member.read(math.prod(batch_shape) * dtype.itemsize)
                    array = np.frombuffer(data, dtype).reshape(batch_shape)
                yield self._columns[name].convert(array, stored_name, start)


def _spellings(name: str) -> list[str]:
    """The names that a file may give an array, best first: `observations/x`, then `obs/x`."""
    head, slash, rest = name.partition("/")
    return [word + slash + rest for word in (head, *_SYNONYMS.get(head, ()))]


def _leave_out_truncated_steps(flags: Steps) -> np.ndarray:
    """Returns which steps to keep of a file without `next_observations`, and updates `flags`.

    Nothing says where a truncated step led, so its episode must end one step earlier.
    """
    kept = flags["terminals"] | ~flags["timeouts"]
    becomes_last = ~kept[1:] & ~ends_episode(flags)[:-1]
    flags["timeouts"][:-1] |= becomes_last
    flags["unfinished"][:-1] |= becomes_last & flags["unfinished"][1:]
    left_out = np.count_nonzero(~kept)
    if left_out:
        _log.warning(
            "With no next_observations, the last step of each episode that did "
            "not terminate is left out: %d in all.",
            left_out,
        )
    return kept


def _next_observations(name: str, steps: Steps, next_batch: Steps) -> np.ndarray:
    """Takes each step to lead to the next one's observation. A terminal step repeats its own."""
    # The dataset's last step either terminates or is left out, so any value will do for it.
    after_last = (next_batch or steps)[name][:1]
    following = np.concatenate([steps[name][1:], after_last])
    terminals = steps["terminals"]
    following[terminals] = steps[name][terminals]
    return following


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Reads the header of an .npy file: its shape, whether it is in Fortran order, its dtype."""
    if npy.read_magic(member) == (1, 0):
        return npy.read_array_header_1_0(member)
    return npy.read_array_header_2_0(member)
