"""Makes batches of n-step transitions from blocks of the rows that Sluice's actors write.

A row holds an action, and the reward and the observation that it led to. A block is a run of one
environment's rows.
"""

from collections.abc import Sequence

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.reading.decoding import Columns
from sluice_client.reading.n_step import transition_returns, transition_starts
from sluice_client.reading.window_rows import ENDS_EPISODE, MASK
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, path_name
from sluice_client.wire.nest import Node, Path


class Transitions:
    """A `WindowExtractor` whose examples are transitions of up to `n_step` steps.

    Attributes:
        nest: The containers of a transition. Each column is named after the path of its leaf.

    Raises:
        ConfigError: The blocks hold another kind of rows.
    """

    def __init__(self, block_format: BlockFormat, n_step: int, gamma: float) -> None:
        layout = block_format.layout
        if layout.alignment != "gymnasium":
            raise ConfigError(
                f"The buffer holds {layout.alignment} rows, but transitions are made of those that "
                "a Recorder or Sluice's actors write. Read this buffer with a Reader."
            )
        self._block_format = block_format
        self._n_step = n_step
        self._gamma = gamma
        self._actions = [field for field in layout.fields if field.path[0] == "action"]
        self._observations = [field for field in layout.fields if field.path[0] == "observation"]
        self._next_names = [
            path_name(("next_observation", *field.path[1:])) for field in self._observations
        ]
        observation = _containers_of(self._observations)
        parts = {
            "observation": observation,
            "action": _containers_of(self._actions),
            "reward": Node(),
            "discount": Node(),
            "terminated": Node(),
            "next_observation": observation,
        }
        self.nest = Node("dict", tuple(parts.values()), tuple(parts))

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of each transition's first observation."""
        return transition_starts(self._block_format, rows, self._n_step)

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the transitions at `starts`, along the first axis."""
        reward, discount, steps = transition_returns(rows, starts, self._n_step, self._gamma)
        ends = starts + steps
        terminated = rows["terminated"][ends]
        batch = {
            "reward": reward,
            "discount": discount,
            "terminated": terminated,
            ENDS_EPISODE: terminated | rows["truncated"][ends],
            MASK: np.ones(len(starts), bool),
        }
        for field in self._actions:
            batch[field.name] = rows[field.name].take(starts + 1, axis=0)
        frames = self._block_format.frames(rows, starts)
        next_frames = self._block_format.frames(rows, ends)
        for field, next_name in zip(self._observations, self._next_names, strict=True):
            batch[field.name] = rows[field.name].take(frames, axis=0)
            batch[next_name] = rows[field.name].take(next_frames, axis=0)
        return batch


def _containers_of(fields: Sequence[Field]) -> Node:
    return _containers([field.path[1:] for field in fields])


def _containers(paths: list[Path]) -> Node:
    """Describes a nest with leaves at these paths. Keys that count from 0 make a tuple."""
    if () in paths:
        return Node()
    keys = tuple(dict.fromkeys(path[0] for path in paths))
    is_tuple = set(keys) == set(range(len(keys)))
    if is_tuple:
        keys = tuple(range(len(keys)))
    children = tuple(_containers([path[1:] for path in paths if path[0] == key]) for key in keys)
    return Node("tuple", children) if is_tuple else Node("dict", children, keys)
