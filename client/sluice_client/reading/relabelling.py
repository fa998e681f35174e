"""Gives windows the goals and rewards that a `Hindsight` asks for.

A row is one time step of one environment, a block is a run of rows, and a window is a sequence of
rows inside a block. A row that has an action and its reward is a step, and the step's outcome is
the row that has the observation which the action led to. That may be the same row or the next.
"""

from typing import Any, NamedTuple

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.nests.arrays import as_numbers, cast
from sluice_client.transforms import GoalFunction, Hindsight
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, BlockFormat
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.wire.nest import Path

from .decoding import Columns
from .episode_bounds import EpisodeLimit, FinishedEpisodes
from .row_parts import RowPart, find_part
from .window_rows import WindowFinder, WindowRows


class _Recomputed(NamedTuple):
    """A field of a step that depends on the goal, and the user's function that gives it."""

    field: Field
    function: GoalFunction
    function_name: str


class Relabeller:
    """Changes the goals of some windows, each of which must lie in one finished episode.

    Attributes:
        recomputed_names: The columns that the user's functions give.

    Raises:
        ConfigError: The rows lack a field that is named, or its shape cannot work.
    """

    def __init__(
        self,
        block_format: BlockFormat,
        hindsight: Hindsight,
        limit: EpisodeLimit,
        rng: np.random.Generator,
    ) -> None:
        layout = block_format.layout
        self._hindsight = hindsight
        self._episodes = FinishedEpisodes(block_format, limit)
        self._rng = rng

        # A recorded row has an action with the observation that it led to, and not the one before.
        is_recorded = layout.alignment == "gymnasium"
        observations = {"observation": hindsight.observation}
        if hindsight.next_observation is not None and not is_recorded:
            observations["next_observation"] = hindsight.next_observation
        self._rows_to_first_outcome = 0 if "next_observation" in observations else 1
        self._rows_to_own_outcome = 0 if is_recorded else self._rows_to_first_outcome

        self._achieved = _goals(layout, observations, "achieved_goal")[-1]
        desired_goals = _goals(layout, observations, "desired_goal")
        self._achieved_names_by_desired: dict[str, str] = {}
        for desired in desired_goals:
            self._achieved_names_by_desired |= desired.paired_with(self._achieved)

        self._info = None
        if hindsight.info is not None:
            self._info = find_part(layout, hindsight.info, "Hindsight's info")
        self._recomputed = _recomputed_fields(layout, hindsight)
        self.recomputed_names = [recomputed.field.name for recomputed in self._recomputed]

    def starts(self, finder: WindowFinder, rows: Columns) -> np.ndarray:
        """Returns the finder's starts in finished episodes, each in the block where that ends.

        Only that block has a window's whole future. So the finder is shown blocks that own all the
        rows of the episodes that end in them, and no others.
        """
        firsts, lasts = self._episodes.find(rows)
        changes = np.zeros(len(rows[INDEX]) + 1, np.int8)
        changes[firsts] += 1
        changes[lasts + 1] -= 1
        is_in_episode = changes[:-1].cumsum() > 0
        starts = finder.starts(rows | {CONTEXT: ~is_in_episode})
        return starts[is_in_episode[starts]]

    def relabel(self, rows: Columns, windows: WindowRows, batch: Columns) -> None:
        """Changes `batch`, which has copies of these windows.

        Raises:
            ValueError: A function of the user's returned what its field cannot hold.
        """
        is_chosen = self._rng.random(len(windows.starts)) < self._hindsight.share
        window, time = np.nonzero(windows.mask & is_chosen[:, None])
        goal_rows = self._draw_goal_rows(rows, windows.starts)[window]
        for desired_name, achieved_name in self._achieved_names_by_desired.items():
            goals = rows[achieved_name][goal_rows]
            is_stacked = batch[desired_name].ndim > goals.ndim + 1
            batch[desired_name][window, time] = goals[:, None] if is_stacked else goals

        positions = windows.positions[window, time]
        is_step = rows[KIND][positions] == RowKind.STEP.value
        if self._rows_to_own_outcome:
            is_step &= ~windows.is_last[window, time]
        if not is_step.any():
            return
        for recomputed in self._recomputed:
            values = self._compute(recomputed, rows, positions[is_step], goal_rows[is_step])
            batch[recomputed.field.name][window[is_step], time[is_step]] = values

    def _draw_goal_rows(self, rows: Columns, starts: np.ndarray) -> np.ndarray:
        """Returns for each window the position of the row whose achieved goal it is to have."""
        lasts = self._episodes.last_rows(rows, starts)
        if self._hindsight.strategy == "final":
            return lasts
        first_outcomes = np.minimum(starts + self._rows_to_first_outcome, lasts)
        return self._rng.integers(first_outcomes, lasts, endpoint=True)

    def _compute(
        self, recomputed: _Recomputed, rows: Columns, steps: np.ndarray, goal_rows: np.ndarray
    ) -> np.ndarray:
        """Returns what the user's function says of the steps at these positions."""
        field, function, function_name = recomputed
        achieved = self._achieved.at(rows, steps + self._rows_to_own_outcome)
        desired = self._achieved.at(rows, goal_rows)
        info: Any = {} if self._info is None else self._info.at(rows, steps)
        result_name = (f"The result of {function_name}",)
        values = as_numbers(result_name, function(achieved, desired, info))
        shape = (len(steps), *field.shape)
        if values.shape[:1] != shape[:1] or values.size != np.prod(shape):
            raise ConfigError(
                f"{function_name} was given the goals of {len(steps)} steps, and must return the "
                f"shape {shape}, but returned {values.shape}. Make it work along the goals' last "
                "axis, as with axis=-1."
            )
        dtype = np.dtype(field.dtype)
        if dtype.kind == "b" and values.dtype.kind != "b":
            raise ConfigError(
                f"{function_name} returned {values.dtype}, but the buffer's {field.name} holds "
                "bools. Make it return bools, as a comparison does."
            )
        if dtype.kind in "iu" and values.dtype.kind == "f":
            raise ConfigError(
                f"{function_name} returned {values.dtype}, but the buffer's {field.name} holds "
                f"{dtype}. Make it return integers, or write that field as floats."
            )
        return cast(result_name, values.reshape(shape), dtype, noun="row")


def _goals(layout: Layout, observations: dict[str, Path], key: str) -> list[RowPart]:
    """Returns the goal with this key in each of the observations, which are by argument."""
    return [
        find_part(layout, (*path, key), f"Hindsight's {argument}")
        for argument, path in observations.items()
    ]


def _recomputed_fields(layout: Layout, hindsight: Hindsight) -> list[_Recomputed]:
    reward = _single_field(layout, hindsight.reward, "reward")
    recomputed = [_Recomputed(reward, hindsight.compute_reward, "compute_reward")]
    if hindsight.compute_terminated is not None:
        flag = _single_field(layout, hindsight.terminated, "terminated")
        recomputed.append(_Recomputed(flag, hindsight.compute_terminated, "compute_terminated"))
    return recomputed


def _single_field(layout: Layout, path: Path, argument: str) -> Field:
    part = find_part(layout, path, f"Hindsight's {argument}")
    if () not in part.fields:
        raise ConfigError(
            f"Hindsight's {argument} must name one array, but the buffer's rows have a nest there. "
            "Give the tuple of keys that leads to the array."
        )
    return part.fields[()]
