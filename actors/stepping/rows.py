"""The arrays that hold the latest row of each of an actor's environments."""

from collections.abc import Iterator

import numpy as np

from sluice_client.wire.layout import RowKind
from sluice_core.envs.task import Task

# The kinds of row as plain numbers, since reading an enum's member is slow.
STEP = RowKind.STEP.value
RESET = RowKind.RESET.value
IDLE = RowKind.IDLE.value


class Rows:
    """One row for each environment: an action, with what came back from it.

    Attributes:
        kinds: The `RowKind` of each row.
        columns: The rows, by field name, in the order of the task's layout. Of a stack of frames,
            a row holds only the newest.
        observations: The policy's inputs, with whole stacks of frames.
    """

    def __init__(self, task: Task) -> None:
        count = task.config.actors.envs_per_actor
        fields = task.layout.fields
        self.kinds = np.full(count, IDLE, np.uint8)
        self.columns = {
            field.name: np.zeros((count, *field.shape), field.dtype) for field in fields
        }
        self.observations: list[np.ndarray] = []
        for leaf in task.observations:
            stacked = np.zeros((count, *leaf.stacked.shape), leaf.stacked.dtype)
            self.observations.append(stacked)
            # The column shares the observation's memory, so one assignment fills both.
            self.columns[leaf.field.name] = stacked[:, -1] if leaf.frames > 1 else stacked
        self._fields_to_check = [field for field in fields if field.must_be_finite]

    def not_finite(self) -> Iterator[tuple[int, str]]:
        """Yields the index of each row whose observation or reward is not finite, and the field."""
        for field in self._fields_to_check:
            is_finite = np.isfinite(self.columns[field.name])
            if np.count_nonzero(is_finite) < is_finite.size:
                env_of_each_value = np.nonzero(~is_finite)[0]
                for index in np.unique(env_of_each_value).tolist():
                    yield index, field.name

    def leave_out(self, index: int) -> None:
        """Makes a row `IDLE`, and clears it so that the policy is given nothing harmful."""
        self.kinds[index] = IDLE
        for column in (*self.columns.values(), *self.observations):
            column[index] = 0
