"""Turns a dataset's steps into the rows that one environment of an actor would have written.

Such a row is an action with the reward and the observation that came back. Each episode begins
with one more row, for the observation of its reset.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Layout, RowKind

from .message_rows import MessageRows, most_rows
from .steps import NEXT_PREFIX, Steps, array_name, ends_episode, is_observation, row_dtype


def message_rows(batches: Iterable[Steps], layout: Layout) -> Iterator[MessageRows]:
    """Yields the rows of each message to send, all as one stream.

    Messages end in the same places however the steps are batched, so a dataset gives the same
    messages in either format.
    """
    dtype = row_dtype(layout)
    rows_per_message = most_rows(dtype)
    message_bytes = rows_per_message * dtype.itemsize
    pending = bytearray()
    first_row = 0
    previous = None
    for steps in batches:
        pending += _rows(steps, _starts_episode(steps, previous), layout, dtype).tobytes()
        previous = steps
        while len(pending) >= message_bytes:
            yield MessageRows(0, first_row, np.frombuffer(pending[:message_bytes], dtype))
            del pending[:message_bytes]
            first_row += rows_per_message
    if pending:
        yield MessageRows(0, first_row, np.frombuffer(pending, dtype))


def _starts_episode(steps: Steps, previous: Steps | None) -> np.ndarray:
    """For each step, whether it follows an end, or does not begin where the step before led."""
    first_starts = previous is None or ends_episode(previous)[-1]
    starts = np.append(first_starts, ends_episode(steps)[:-1])
    # The very first step starts an episode anyway, so it can be compared with any observation.
    earlier = previous or steps
    for name in filter(is_observation, steps):
        next_name = NEXT_PREFIX + name
        expected = np.concatenate([earlier[next_name][-1:], steps[next_name][:-1]])
        value_axes = tuple(range(1, expected.ndim))
        starts |= (steps[name] != expected).any(axis=value_axes)
    return starts


def _rows(steps: Steps, starts: np.ndarray, layout: Layout, dtype: np.dtype) -> np.ndarray:
    """A row for each step, and a reset's row before each step that `starts` an episode."""
    step_positions = np.arange(len(starts)) + np.cumsum(starts)
    reset_positions = step_positions[starts] - 1
    rows = np.zeros(step_positions[-1] + 1, dtype)
    rows[KIND][step_positions] = RowKind.STEP.value
    rows[KIND][reset_positions] = RowKind.RESET.value
    # An unfinished episode met no time limit. In replay it just stops, as it did in its run.
    steps = steps | {"timeouts": steps["timeouts"] & ~steps["unfinished"]}
    for field in layout.fields:
        name = array_name(field)
        column = rows[field.name]
        if is_observation(name):
            column[reset_positions] = steps[name][starts]
            column[step_positions] = steps[NEXT_PREFIX + name]
        elif name in steps:
            column[step_positions] = steps[name]
    return rows
