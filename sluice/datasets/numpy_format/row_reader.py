"""Reads an .npz file of a `Writer`'s rows, such as `sluice export-replay` writes."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.nests.structure import flatten
from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import DATA, IS_LAST, Field, Layout, RowKind, path_name
from sluice_client.wire.nest import Node, leaf_paths
from sluice_client.writing.message_builder import checked_call_bytes

from ..columns import Column
from ..message_rows import MessageRows, most_rows
from ..steps import row_dtype
from ..user_rows import NEST, ROW_NUMBER, STREAM
from .array_file import ArrayFile
from .npz_file import open_npz
from .version import VERSION_ARRAY, check_version

_log = logging.getLogger("sluice")

_ROW_NUMBER_LIMIT = 1 << 61  # A message's header holds numbers up to twice this.
# The arrays that have one number for each row. Only the first must be there.
_MARKS = {
    IS_LAST: Column(Field((IS_LAST,), "bool")),
    STREAM: Column(Field((STREAM,), "int64")),
    ROW_NUMBER: Column(Field((ROW_NUMBER,), "int64")),
}


def holds_rows(path: Path) -> bool:
    """Whether this is a readable .npz file of a `Writer`'s rows, and not one of transitions."""
    if not path.is_file():
        return False
    with contextlib.suppress(ConfigError), open_npz(path) as file:
        names = file.names()
        return any(map(_is_data, names)) and "rewards" not in names
    return False


class RowReader:
    """The rows of a file, in messages that never span a gap. Each iteration reads it anew.

    Making a reader checks the arrays' names, dtypes and lengths, and iterating checks the order of
    the rows. Both raise `ConfigError`, which names the array at fault.

    Attributes:
        layout: The fields of the rows, in the file's own dtypes.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_npz(path) as file:
            check_version(file, path)
            present = file.names()
            if IS_LAST not in present:
                raise ConfigError(
                    f"{path} has no array named {IS_LAST}. Add one that is true for the last row "
                    "of each episode."
                )
            data_names = list(filter(_is_data, present))
            self._marks = [name for name in _MARKS if name in present]
            self._check_shapes(file, data_names)
            if NEST in present:
                node, self._data_names = self._read_nest(file, data_names)
            else:
                node, self._data_names = _nested_dicts(data_names)
            named_paths = zip(self._data_names, leaf_paths(node), strict=True)
            self.layout = Layout.of_nest(node, [_field(file, *pair) for pair in named_paths])
        checked_call_bytes(self.layout, envs=1)
        unused = sorted(set(present) - {*data_names, *_MARKS, NEST, VERSION_ARRAY})
        if unused:
            _log.warning("Only arrays under %s/ are fields, so not: %s.", DATA, ", ".join(unused))

    def __iter__(self) -> Iterator[MessageRows]:
        stream = -1
        previous: tuple[int, int] | None = None  # The stream and the number of the row before.
        for offset, rows, streams, numbers in self._batches():
            is_break = (np.diff(streams) != 0) | (np.diff(numbers) != 1)
            bounds = [0, *(np.flatnonzero(is_break) + 1).tolist(), len(rows)]
            for start, stop in itertools.pairwise(bounds):
                first = (int(streams[start]), int(numbers[start]))
                _check_order(previous, first, offset + start)
                if previous is None or first[0] != previous[0]:
                    stream += 1
                previous = (first[0], int(numbers[stop - 1]))
                yield MessageRows(stream, first[1], rows[start:stop])

    def _batches(self) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Yields each batch's place in the file, its rows, their streams and their numbers."""
        dtype = row_dtype(self.layout)
        size = most_rows(dtype)
        names = [*self._data_names, *self._marks]
        with open_npz(self._path) as file:
            readers = [file.read(name, size) for name in names]
            for index, parts in enumerate(zip(*readers, strict=True)):
                offset = index * size
                arrays = dict(zip(names, parts, strict=True))
                for name in self._marks:
                    arrays[name] = _MARKS[name].convert(arrays[name], name, offset)
                rows = np.empty(len(parts[0]), dtype)
                rows[KIND] = RowKind.STEP.value
                sources = [*self._data_names, IS_LAST]
                for field, name in zip(self.layout.fields, sources, strict=True):
                    rows[field.name] = arrays[name]
                streams = arrays.get(STREAM, np.zeros(len(rows), np.int64))
                numbers = arrays.get(ROW_NUMBER, offset + np.arange(len(rows)))
                yield offset, rows, streams, numbers

    def _check_shapes(self, file: ArrayFile, data_names: list[str]) -> None:
        length = file.header(IS_LAST).shape[:1]
        for name in (*self._marks, *data_names):
            shape, dtype = file.header(name)
            if dtype.kind not in "biuf" or dtype.itemsize > 8:
                raise ConfigError(f"{name} holds {dtype} values. Save it as real numbers or bools.")
            if not shape or (name in _MARKS and len(shape) > 1):
                raise ConfigError(f"{name} has shape {shape}. Give it one entry for each row.")
            if shape[:1] != length:
                raise ConfigError(
                    f"{name} has {shape[0]} entries, but {IS_LAST} has {length[0]}. "
                    "Give every array one entry for each row."
                )

    def _read_nest(self, file: ArrayFile, data_names: list[str]) -> tuple[Node, list[str]]:
        """Returns the containers that the file states, and the arrays' names in their order."""
        fix = f"Remove {NEST} from the file, and its rows are read as nested dicts."
        try:
            text = next(file.read(NEST, 1)).item()
            node: Node = msgspec.json.decode(text, type=Node)
            names = [path_name(path) for path in leaf_paths(node, (DATA,))]
        except (ValueError, TypeError, RecursionError, StopIteration):
            raise ConfigError(f"{NEST} in {self._path} is damaged. {fix}") from None
        if sorted(names) != sorted(data_names):
            changed = ", ".join(sorted(set(names) ^ set(data_names)))
            raise ConfigError(f"{NEST} and the arrays of {self._path} differ in {changed}. {fix}")
        return node, names


def _is_data(name: str) -> bool:
    return name.partition("/")[0] == DATA


def _field(file: ArrayFile, name: str, path: tuple[str | int, ...]) -> Field:
    shape, dtype = file.header(name)
    dtype_name: Any = dtype.name  # `Field` declares a literal type for it.
    return Field(path, dtype_name, shape[1:])


def _nested_dicts(names: list[str]) -> tuple[Node, list[str]]:
    """Describes dicts that have the arrays at their names, and returns those in that order."""
    root: dict[str, Any] = {}
    for name in sorted(names):  # An array comes before any that would lie under it.
        *parents, key = (part.replace("%2F", "/").replace("%25", "%") for part in name.split("/"))
        container = root
        for parent in parents:
            container = container.setdefault(parent, {})
            if not isinstance(container, dict):
                raise ConfigError(f"{name} lies under the array {container}. Rename one of them.")
        container[key] = name
    node, leaves = flatten(root[DATA])
    return node, list(leaves.values())


def _check_order(previous: tuple[int, int] | None, row: tuple[int, int], place: int) -> None:
    """Checks a row's stream and number against those of the row before it in the file."""
    stream, number = row
    if not 0 <= number < _ROW_NUMBER_LIMIT:
        raise ConfigError(f"{ROW_NUMBER}[{place}] holds {number}. Number the rows from 0.")
    if previous is not None and row <= previous:
        raise ConfigError(
            f"Entry {place} is row {number} of stream {stream}, but follows row {previous[1]} of "
            f"stream {previous[0]}. Order the rows by {STREAM} and then by {ROW_NUMBER}, each once."
        )
