"""Joins the parts of a batch that come from several buffers, with no I/O."""

from collections.abc import Mapping, Sequence

import numpy as np

from sluice_client.batch import Batch
from sluice_client.errors import ConfigError
from sluice_client.nests.structure import Structure, flatten
from sluice_client.wire import nest
from sluice_client.wire.layout import path_name


class BatchJoiner:
    """Joins batches whose `data` is like that of a first one. Any thread may use it.

    Fields are matched by their names, so the order of a dict's keys does not count. A joined batch
    has the containers of the first.

    Args:
        buffer: The name of the buffer that `first` came from.
        first: The batch that all others must be like.
    """

    def __init__(self, buffer: str, first: Batch) -> None:
        self._first_buffer = buffer
        self._fields = _describe_fields(first)
        self._build = nest.builder(flatten(first.data)[0])
        # For each buffer that has been checked, how to find its leaves, and where each of the first
        # batch's fields is among them. A buffer's reader never changes its fields.
        self._matches: dict[str, tuple[Structure, list[int]]] = {}

    def join(self, parts: Mapping[str, Batch]) -> Batch:
        """Returns the examples of each buffer's part in turn, as one batch of new arrays.

        Parts with fewer time steps than the longest are padded with zeros, which `mask` shows.
        Raises `ConfigError` if a part differs from the first batch in a field, dtype or shape.
        """
        batches = list(parts.values())
        leaves = [self._leaves(buffer, part) for buffer, part in parts.items()]
        data = self._build([_concatenate(arrays) for arrays in zip(*leaves, strict=True)])
        others = {
            name: _concatenate([getattr(batch, name) for batch in batches])
            for name in Batch._fields
            if name != "data"
        }
        return Batch(data=data, **others)

    def _leaves(self, buffer: str, part: Batch) -> list[np.ndarray]:
        """Returns the arrays of a part's `data`, in the order of the first batch's."""
        if buffer not in self._matches:
            self._matches[buffer] = self._match(buffer, part)
        structure, places = self._matches[buffer]
        leaves = structure.leaves(part.data)
        return [leaves[place] for place in places]

    def _match(self, buffer: str, part: Batch) -> tuple[Structure, list[int]]:
        fields = _describe_fields(part)
        for name in sorted(self._fields.keys() | fields.keys()):
            expected = self._fields.get(name, "absent")
            found = fields.get(name, "absent")
            if found != expected:
                raise ConfigError(
                    f"The buffers {self._first_buffer} and {buffer} cannot be mixed: {name} is "
                    f"{expected} in {self._first_buffer}, but {found} in {buffer}. Write the same "
                    "fields, dtypes and shapes to both, or give each a reader of its own."
                )
        names = list(fields)
        return Structure(part.data), [names.index(name) for name in self._fields]


def _describe_fields(batch: Batch) -> dict[str, str]:
    """Returns the dtype and shape of each field of one row, in words, by the field's name."""
    _, leaves = flatten(batch.data)
    outer_axes = batch.mask.ndim
    return {
        path_name(path) or "a bare array": f"{array.dtype} of shape {array.shape[outer_axes:]}"
        for path, array in leaves.items()
    }


def _concatenate(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Joins arrays along the first axis. If their second axes differ, it pads those with zeros."""
    lengths = {array.shape[1:2] for array in arrays}
    if len(lengths) == 1:
        return np.concatenate(arrays)
    shape = (sum(map(len, arrays)), *max(lengths), *arrays[0].shape[2:])
    joined = np.zeros(shape, arrays[0].dtype)
    start = 0
    for array in arrays:
        joined[start : start + len(array), : array.shape[1]] = array
        start += len(array)
    return joined
