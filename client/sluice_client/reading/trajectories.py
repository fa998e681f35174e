"""Turns windows of rows into the fields of a TF-Agents `Trajectory`, without TensorFlow.

A row is one time step of one environment, and a window is a sequence of consecutive rows.
"""

import numpy as np

from sluice_client.wire.blocks import INDEX, KIND, BlockFormat
from sluice_client.wire.layout import FIRST, LAST, MID, Field, RowKind
from sluice_client.wire.nest import Path

from .decoding import Columns

# An actor's rows have the first two, from which a trajectory's other three are worked out.
_EPISODE_END_FLAGS = ("terminated", "truncated")
_DERIVED_FIELDS = (
    Field(("step_type",), "int32"),
    Field(("next_step_type",), "int32"),
    Field(("discount",), "float32"),
)


class TrajectoryExtractor:
    """A `WindowExtractor` whose examples are trajectories of `length` steps.

    They run across the ends of episodes, as those of `ReverbTrajectorySequenceObserver` do.

    Rows that were written as trajectories are copied as they are. An actor's row ("gymnasium"
    alignment) holds the action that led to its observation, where a trajectory holds the action
    taken from it. So each step takes its observation from one row and all else from the next.

    Args:
        block_format: The format of the blocks.
        length: The steps in a trajectory.
        stride: A trajectory starts only at a row whose number is a multiple of this.

    Attributes:
        fields: The fields of one step of a trajectory.
    """

    def __init__(self, block_format: BlockFormat, length: int, stride: int) -> None:
        self._block_format = block_format
        self._length = length
        self._stride = stride
        self._has_actor_rows = block_format.layout.alignment == "gymnasium"
        # The trajectory's field for each column that is copied, by the column's name.
        self._copied: dict[str, Field]
        if self._has_actor_rows:
            self._copied = {
                field.name: _trajectory_field(field, block_format.frame_stack)
                for field in block_format.layout.fields
                if field.name not in _EPISODE_END_FLAGS
            }
            self.fields = [*self._copied.values(), *_DERIVED_FIELDS]
        else:
            self._copied = {field.name: field for field in block_format.layout.fields}
            self.fields = list(block_format.layout.fields)

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of the first row of each trajectory.

        A window with no real transition is left out, such as the one from an episode's last
        observation to the next episode's first.
        """
        extra_row = int(self._has_actor_rows)
        starts = self._block_format.window_starts(rows, self._length + extra_row)
        if self._stride > 1:
            starts = starts[rows[INDEX][starts] % self._stride == 0]
        is_step = rows[KIND] == RowKind.STEP.value
        steps_before = np.concatenate([[0], np.cumsum(is_step)])
        first_action = starts + extra_row
        # The last action leads out of the window, so it counts only if it is the only one.
        transitions = max(self._length - 1, 1)
        has_a_step = steps_before[first_action + transitions] > steps_before[first_action]
        return starts[has_a_step]

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the trajectories at `starts`, as arrays of shape [len(starts), length, ...]."""
        observation_rows = starts[:, None] + np.arange(self._length)
        action_rows = observation_rows + 1 if self._has_actor_rows else observation_rows
        frame_rows = self._block_format.frames(rows, observation_rows)
        batch = {}
        for name, field in self._copied.items():
            positions = frame_rows if field.path[0] == "observation" else action_rows
            batch[field.name] = rows[name].take(positions, axis=0)
        if self._has_actor_rows:
            batch.update(_derived_columns(rows, observation_rows, action_rows))
        return batch


def _derived_columns(
    rows: Columns, observation_rows: np.ndarray, action_rows: np.ndarray
) -> Columns:
    """Works out the step types and discounts of trajectories that are made of an actor's rows."""
    is_first = rows[KIND][observation_rows] == RowKind.RESET.value
    # A boundary is TF-Agents' step from an episode's last observation to the next one's first.
    is_boundary = rows[KIND][action_rows] == RowKind.RESET.value
    terminated = rows["terminated"][action_rows]
    ends_episode = terminated | rows["truncated"][action_rows]
    # When an environment fails, its episode ends with neither flag set.
    ends_episode[:, :-1] |= is_boundary[:, 1:]
    step_type = np.select([is_boundary, is_first], [LAST, FIRST], MID)
    next_step_type = np.select([is_boundary, ends_episode], [FIRST, LAST], MID)
    return {
        "step_type": step_type.astype(np.int32),
        "next_step_type": next_step_type.astype(np.int32),
        "discount": (~terminated).astype(np.float32),
    }


def _trajectory_field(field: Field, frame_stack: int) -> Field:
    """Returns the field of a trajectory that a column of an actor's rows becomes."""
    is_stacked = field.path[0] == "observation" and frame_stack > 1
    shape = (frame_stack, *field.shape) if is_stacked else field.shape
    return Field(_trajectory_path(field.path), field.dtype, shape)


def _trajectory_path(path: Path) -> Path:
    if path[0] in ("observation", "action", "reward"):
        return path
    if path[0] == "extras":
        return ("policy_info", *path[1:])
    return ("policy_info", *path)
