"""Turns steps into rows."""

from collections.abc import Iterable, Iterator

import numpy as np

from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Layout, RowKind

from .steps import NEXT, Steps, array_name, ends, is_observation, row_dtype

_MESSAGE_BYTES = 2 << 20
_MESSAGE_ROWS = 16_384


def message_rows(batches: Iterable[Steps], layout: Layout) -> Iterator[np.ndarray]:
    dtype = row_dtype(layout)
    size = max(min(_MESSAGE_BYTES // dtype.itemsize, _MESSAGE_ROWS), 1) * dtype.itemsize
    pending, previous = bytearray(), None
    for steps in batches:
        pending += _rows(steps, _starts(steps, previous), layout, dtype).tobytes()
        previous = steps
        while len(pending) >= size:
            yield np.frombuffer(pending[:size], dtype)
            del pending[:size]
    if pending:
        yield np.frombuffer(pending, dtype)


def _starts(steps: Steps, previous: Steps | None) -> np.ndarray:
    """The steps after an end, and those that do not begin where the step before them led."""
    starts = np.append(previous is None or ends(previous)[-1], ends(steps)[:-1])
    for name in filter(is_observation, steps):
        before = np.concatenate([(previous or steps)[NEXT + name][-1:], steps[NEXT + name][:-1]])
        starts |= (steps[name] != before).any(axis=tuple(range(1, before.ndim)))
    return starts


def _rows(steps: Steps, starts: np.ndarray, layout: Layout, dtype: np.dtype) -> np.ndarray:
    at = np.arange(len(starts)) + np.cumsum(starts)
    resets = at[starts] - 1
    rows = np.zeros(at[-1] + 1, dtype)
    rows[KIND][at], rows[KIND][resets] = RowKind.STEP.value, RowKind.RESET.value
    steps = steps | {"timeouts": steps["timeouts"] & ~steps["unfinished"]}
    for field in layout.fields:
        name, column = array_name(field), rows[field.name]
        if is_observation(name):
            column[resets], column[at] = steps[name][starts], steps[NEXT + name]
        elif name in steps:
            column[at] = steps[name]
    return rows
