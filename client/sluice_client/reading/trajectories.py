"""Windows of rows as TF-Agents' `Trajectory` fields."""

import numpy as np

from sluice_client.wire.blocks import INDEX, KIND, BlockFormat
from sluice_client.wire.layout import FIRST, LAST, MID, Field, Path, RowKind

from .decoding import Columns


class TrajectoryExtractor:
    """Sequences that run across episode ends, as `ReverbTrajectorySequenceObserver`'s do."""

    def __init__(self, blocks: BlockFormat, length: int, stride: int) -> None:
        self._blocks, self._length, self._stride = blocks, length, stride
        # An actor's row holds the action that led to its observation, and a Trajectory the next.
        self._shift = int(blocks.layout.alignment == "gymnasium")
        self._copied = {field.name: field for field in blocks.layout.fields}
        self.fields = list(blocks.layout.fields)
        if self._shift:
            self._copied = {
                name: Field(_trajectory_path(field.path), field.dtype, _shape(blocks, field))
                for name, field in self._copied.items()
                if name not in ("terminated", "truncated")
            }
            step_types = [Field((name,), "int32") for name in ("step_type", "next_step_type")]
            self.fields = [*self._copied.values(), *step_types, Field(("discount",), "float32")]

    def starts(self, rows: Columns) -> np.ndarray:
        starts = self._blocks.window_starts(rows, self._length + self._shift)
        if self._stride > 1:
            starts = starts[rows[INDEX][starts] % self._stride == 0]
        # A window with no real transition, such as from one episode's end to the next's start.
        steps_before = np.concatenate([[0], np.cumsum(rows[KIND] == RowKind.STEP.value)])
        first = starts + self._shift
        return starts[steps_before[first + max(self._length - 1, 1)] > steps_before[first]]

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        now = starts[:, None] + np.arange(self._length)
        after = now + 1 if self._shift else now
        seen = self._blocks.frames(rows, now)
        batch = {
            field.name: rows[name].take(seen if field.path[0] == "observation" else after, axis=0)
            for name, field in self._copied.items()
        }
        if self._shift:
            first, boundary = (rows[KIND][at] == RowKind.RESET.value for at in (now, after))
            terminated = rows["terminated"][after]
            ends = terminated | rows["truncated"][after]
            ends[:, :-1] |= boundary[:, 1:]  # An episode that a fault cut short.
            batch["step_type"] = _step_types((boundary, LAST), (first, FIRST))
            batch["next_step_type"] = _step_types((boundary, FIRST), (ends, LAST))
            batch["discount"] = (~terminated).astype(np.float32)
        return batch


def _step_types(*cases: tuple[np.ndarray, int]) -> np.ndarray:
    conditions, step_types = zip(*cases, strict=True)
    return np.select(conditions, step_types, MID).astype(np.int32)


def _shape(blocks: BlockFormat, field: Field) -> tuple[int, ...]:
    is_stack = field.path[0] == "observation" and blocks.frame_stack > 1
    return (blocks.frame_stack, *field.shape) if is_stack else field.shape


def _trajectory_path(path: Path) -> Path:
    if path[0] in ("observation", "action", "reward"):
        return path
    return ("policy_info", *(path[1:] if path[0] == "extras" else path))
