"""Reads a file with an array for each part of a step: an .npz file, or D4RL's HDF5."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field

from ..columns import Column
from ..steps import BATCH_BYTES, NEXT_PREFIX, Steps, is_observation
from . import episode_ends
from .array_file import ArrayFile
from .hdf5_file import is_hdf5, open_hdf5
from .npz_file import open_npz
from .version import VERSION_ARRAY, check_version

_log = logging.getLogger("sluice")

_END_FLAGS = ("terminals", "timeouts", "unfinished")
_FLAGS_PER_READ = BATCH_BYTES // 8  # A user's file may hold flags as float64.
_MOST_NAMES_IN_AN_ERROR = 30
_SYNONYMS = {
    "observations": ("obs",),
    "next_observations": ("next_obs",),
    "terminals": ("terminations", "terminated", "dones"),
    "timeouts": ("truncations", "truncated"),
}


class Reader:
    """The steps of an .npz or HDF5 file, in batches. Each iteration reads it from its start.

    Making a reader checks the arrays' names and lengths, and iterating checks their values. Both
    raise `ConfigError`, which names the array at fault.

    Args:
        path: The file.
        columns: The fields of replay that the file must fill.
        time_limit: The steps after which to truncate an episode, if nothing in the file can show
            where that happened.
    """

    def __init__(
        self, path: Path, columns: Sequence[Column], time_limit: int | None = None
    ) -> None:
        self._path = path
        self._columns = {column.name: column for column in columns}
        self._columns["unfinished"] = Column(Field(("unfinished",), "bool"))
        self._observation_names = list(filter(is_observation, self._columns))
        for name in self._observation_names:
            self._columns[NEXT_PREFIX + name] = self._columns[name]
        with _open(path) as file:
            present = file.names()
            check_version(file, path)
            self._stored_names = self._find_arrays(present)
            self._length = self._common_length(file)
            markers = self._find_markers(file, present)
            self._end_flags = self._read_end_flags(file, markers)
        _warn_of_unused(set(present) - {*self._stored_names.values(), *markers})

        self._has_next_observations = NEXT_PREFIX + self._observation_names[0] in self._stored_names
        shows_time_limits = self._has_next_observations or "timeouts" in self._stored_names
        if time_limit is not None and not shows_time_limits and not markers:
            episode_ends.add_time_limit(self._end_flags, time_limit)
        episode_ends.end_last_episode(self._end_flags)
        if self._has_next_observations:
            self._kept = np.ones(self._length, bool)
        else:
            self._kept = episode_ends.leave_out_truncated_steps(self._end_flags)

    def __iter__(self) -> Iterator[Steps]:
        names = [name for name in self._stored_names if name not in _END_FLAGS]
        step_bytes = sum(self._columns[name].field.nbytes for name in names)
        batch_size = max(BATCH_BYTES // step_bytes, 1)
        with _open(self._path) as file:
            readers = [
                _read_array(file, self._stored_names[name], self._columns[name], batch_size)
                for name in names
            ]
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
                    f"{self._path} has no array named {name}, only: {_list_some(present)}. "
                    "Add it, or give the config of the environment that made the dataset."
                )
        return stored_names

    def _common_length(self, file: ArrayFile) -> int:
        """The number of steps, for which every array must have one entry."""
        lengths = {}
        for name in self._stored_names.values():
            shape, dtype = file.header(name)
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

    def _find_markers(self, file: ArrayFile, present: list[str]) -> list[str]:
        """The names of the file's other arrays that tell episodes apart, with a number a step."""
        markers = []
        for name in episode_ends.MARKERS:
            if name in present and name not in self._stored_names.values():
                shape, dtype = file.header(name)
                if shape in ((self._length,), (self._length, 1)) and dtype.kind in "biuf":
                    markers.append(name)
        return markers

    def _read_end_flags(self, file: ArrayFile, markers: list[str]) -> Steps:
        """The `_END_FLAGS` of the whole dataset, with the ends that `markers` add."""
        flags = {
            name: _read_flags(file, self._stored_names[name])
            for name in _END_FLAGS
            if name in self._stored_names
        }
        for name in _END_FLAGS:
            flags.setdefault(name, np.zeros_like(flags["terminals"]))
        if self._stored_names["terminals"] == "dones":  # By custom, that includes time limits.
            flags["terminals"] &= ~flags["timeouts"]
        for name in markers:
            parts = [part.ravel() for part in file.read(name, _FLAGS_PER_READ)]
            values = np.concatenate(parts) if parts else np.empty(0)
            if name not in episode_ends.EPISODE_NUMBERS:
                values = values != 0
            episode_ends.add_marked_ends(flags, name, values)
        return flags


def _open(path: Path) -> AbstractContextManager[ArrayFile]:
    if is_hdf5(path):
        return open_hdf5(path)
    return open_npz(path)


def _read_array(
    file: ArrayFile, name: str, column: Column, batch_size: int
) -> Iterator[np.ndarray]:
    """Yields one of the file's arrays in batches, each checked and converted for its column."""
    for number, array in enumerate(file.read(name, batch_size)):
        yield column.convert(array, name, number * batch_size)


def _read_flags(file: ArrayFile, name: str) -> np.ndarray:
    """Returns all of an array that has one flag for each step."""
    column = Column(Field((name,), "bool"))
    parts = _read_array(file, name, column, _FLAGS_PER_READ)
    return np.concatenate([np.empty(0, bool), *parts])


def _spellings(name: str) -> list[str]:
    """The names that a file may give an array, best first: `observations/x`, then `obs/x`."""
    head, slash, rest = name.partition("/")
    return [word + slash + rest for word in (head, *_SYNONYMS.get(head, ()))]


def _list_some(names: list[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMES_IN_AN_ERROR])
    more = len(names) - _MOST_NAMES_IN_AN_ERROR
    return f"{listed} and {more:,} more" if more > 0 else listed


def _warn_of_unused(names: set[str]) -> None:
    unused = sorted(names - {VERSION_ARRAY, "start_missing"})
    if unused:
        _log.warning(
            "Replay has no place for %s. Such arrays are not used: "
            "if one marks where episodes end, name it episode_terminals, "
            "and give it a 0 or a 1 for each step.",
            ", ".join(unused),
        )


def _next_observations(name: str, steps: Steps, next_batch: Steps) -> np.ndarray:
    """Takes each step to lead to the next one's observation. A terminal step repeats its own."""
    # The dataset's last step either terminates or is left out, so any value will do for it.
    after_last = (next_batch or steps)[name][:1]
    following = np.concatenate([steps[name][1:], after_last])
    terminals = steps["terminals"]
    following[terminals] = steps[name][terminals]
    return following
