"""Pairs the consecutive rows (time steps) of one environment into a dataset's steps.

A step needs two rows: one for the observation that it starts from, and one for the observation
that it leads to. Rows may be missing, through eviction, damage or a failed environment, and no
step is made across such a gap. Each step gets two flags for the episodes that this leaves partial:

- `start_missing`: the step begins an episode whose reset is lost.
- `unfinished`: the step is the last of an episode whose end is lost. It also has `timeouts` set.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sluice_client.wire.blocks import INDEX, KIND
from sluice_client.wire.layout import FIRST, LAST, Layout, RowKind

from .steps import NEXT_PREFIX, Steps, array_name, ends_episode

_STEP_TYPE_FIELDS = ("step_type", "next_step_type")
_NO_ROW = -2  # An index that neither follows nor precedes a row's.


class _Paired(NamedTuple):
    """The steps that were made from an array of rows."""

    steps: Steps
    positions: np.ndarray  # Of each step's first row, in that array.
    starts_episode: np.ndarray  # Whether that row is the first of its episode.


class _Batch(NamedTuple):
    steps: Steps
    row_indices: np.ndarray  # Of each step's first row, among all the environment's rows.


def steps_of(layout: Layout, dtype: np.dtype, parts: Iterable[bytes]) -> Iterator[Steps]:
    """Yields the steps of one environment, in which every episode has an end.

    Args:
        layout: The fields of the rows, and how they line up in time.
        dtype: The structured dtype of a row, with a column for its `INDEX`.
        parts: The environment's rows in order, as bytes, split between any two rows.
    """
    return _end_unfinished_episodes(_pair_rows(layout, dtype, parts))


def _pair_rows(layout: Layout, dtype: np.dtype, parts: Iterable[bytes]) -> Iterator[_Batch]:
    pair = _pair_trajectory_rows if layout.alignment == "trajectory" else _pair_gymnasium_rows
    # With a dummy row at both ends, the first and the last real row need no special case.
    dummy_row = np.zeros(1, dtype)
    dummy_row[INDEX] = _NO_ROW
    # Each part's last row is carried over, to be paired with the next part's first.
    carried_row = dummy_row.tobytes()
    carried_follows_previous = False
    for part in itertools.chain(parts, [dummy_row.tobytes()]):
        rows = np.frombuffer(carried_row + part, dtype)
        has_successor = np.diff(rows[INDEX]) == 1
        follows_previous = np.append(carried_follows_previous, has_successor)
        carried_row = rows[-1:].tobytes()
        carried_follows_previous = follows_previous[-1]
        steps, positions, starts_episode = pair(layout, rows, has_successor)
        if len(positions):
            start_missing = ~follows_previous[positions] & ~starts_episode
            yield _Batch(steps | {"start_missing": start_missing}, rows[INDEX][positions])


def _pair_gymnasium_rows(layout: Layout, rows: np.ndarray, has_successor: np.ndarray) -> _Paired:
    """Such a row is an action with what came back, so a step takes most from its second row."""
    ended = rows["terminated"] | rows["truncated"]
    next_is_step = rows[KIND][1:] == RowKind.STEP.value
    positions = np.flatnonzero(has_successor & next_is_step & ~ended[:-1])
    steps = _gather(layout, rows, before=positions, taken=positions + 1, after=positions + 1)
    return _Paired(steps, positions, starts_episode=rows[KIND][positions] == RowKind.RESET.value)


def _pair_trajectory_rows(layout: Layout, rows: np.ndarray, has_successor: np.ndarray) -> _Paired:
    """Such a row is an observation with the action from it, so a step takes most from its first."""
    step_type = rows["step_type"]
    next_step_type = rows["next_step_type"]
    # A script may reset an environment at any time, and the two step types then disagree.
    continues = has_successor & (next_step_type[:-1] == step_type[1:])
    ended = next_step_type == LAST
    terminated = ended & (rows["discount"] == 0)
    truncated = ended & ~terminated
    # A step that terminated can do without its next observation, and repeats its own.
    positions = np.flatnonzero((step_type[:-1] != LAST) & (continues | terminated[:-1]))
    after = positions + continues[positions]
    steps = _gather(layout, rows, before=positions, taken=positions, after=after)
    steps["terminals"] = terminated[positions]
    steps["timeouts"] = truncated[positions]
    return _Paired(steps, positions, starts_episode=step_type[positions] == FIRST)


def _gather(
    layout: Layout, rows: np.ndarray, *, before: np.ndarray, taken: np.ndarray, after: np.ndarray
) -> Steps:
    """Steps whose two observations are at `before` and `after`, and all the rest at `taken`."""
    steps: Steps = {}
    for field in layout.fields:
        name = array_name(field)
        column = rows[field.name]
        if field.path[0] == "observation":
            steps[name] = column[before]
            steps[NEXT_PREFIX + name] = column[after]
        elif field.name not in _STEP_TYPE_FIELDS:
            steps[name] = column[taken]
    return steps


def _end_unfinished_episodes(batches: Iterable[_Batch]) -> Iterator[Steps]:
    """Marks as truncated each step that neither ends its episode nor has a step after it."""
    dummy_batch = _Batch(steps={}, row_indices=np.array([_NO_ROW]))
    for batch, next_batch in itertools.pairwise(itertools.chain(batches, [dummy_batch])):
        steps = batch.steps
        has_successor = np.diff(batch.row_indices, append=next_batch.row_indices[0]) == 1
        unfinished = ~has_successor & ~ends_episode(steps)
        yield steps | {"timeouts": steps["timeouts"] | unfinished, "unfinished": unfinished}
