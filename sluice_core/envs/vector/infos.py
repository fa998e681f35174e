"""Reads one environment's part of a vector environment's `info`.

There, each value has an entry for each environment. If there is also a key `_NAME`, its booleans
say which environments have `NAME` at all.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def entry(batch: Any, index: int, count: int) -> Any:
    """Returns one environment's part of a value that holds those of `count` environments.

    Dicts and tuples may nest such values. One that has no entry for each is taken to be shared.
    """
    if isinstance(batch, np.ndarray):
        return batch[index] if batch.shape[:1] == (count,) else batch
    if isinstance(batch, Mapping):
        return _InfoView(batch, index, count)
    if isinstance(batch, tuple):
        return tuple(entry(part, index, count) for part in batch)
    if isinstance(batch, list):
        return batch[index] if len(batch) == count else batch
    shape = getattr(batch, "shape", None)  # As another library's tensor has.
    return batch[index] if isinstance(shape, tuple) and shape[:1] == (count,) else batch


class _InfoView(Mapping[Any, Any]):
    """One environment's part of a dict. Only the values that are read are taken apart."""

    def __init__(self, batches: Mapping[Any, Any], index: int, count: int) -> None:
        self._batches = batches
        self._index = index
        self._count = count

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            raise KeyError(key)
        return entry(self._batches[key], self._index, self._count)

    def __contains__(self, key: Any) -> bool:
        if key not in self._batches:
            return False
        is_given: Any = self._batches.get(f"_{key}")
        has_mask = getattr(is_given, "shape", None) == (self._count,)
        return not has_mask or bool(is_given[self._index])

    def __iter__(self) -> Iterator[Any]:
        masks = {f"_{key}" for key in self._batches}
        return (key for key in self._batches if key not in masks and key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
