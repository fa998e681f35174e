"""Batches of consecutive steps, which both dataset formats are read into and written from."""

import numpy as np

from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Field, Layout, path_name

# Arrays of one length, with an entry for each transition. They have the NumPy format's names:
# `observations`, `actions`, `rewards`, `next_observations`, `terminals` and so on. An episode may
# run on into the next batch, and its last step has `terminals` or `timeouts` set.
Steps = dict[str, np.ndarray]

BATCH_BYTES = 8 << 20  # About how much of a dataset is handled at once.
NEXT_PREFIX = "next_"

_ARRAY_NAMES: dict[str | int, str] = {
    "observation": "observations",
    "action": "actions",
    "reward": "rewards",
    "terminated": "terminals",
    "truncated": "timeouts",
}


def array_name(field: Field) -> str:
    """The name of the dataset array that holds a field of replay.

    The field `observation/camera` is `observations/camera`. A field that datasets have no usual
    name for goes under `infos/`.
    """
    head, *rest = field.path
    if head in _ARRAY_NAMES:
        return path_name((_ARRAY_NAMES[head], *rest))
    return path_name(("infos", *field.path))


def is_observation(name: str) -> bool:
    """Whether the array holds the observation that a step starts from, or a part of it."""
    return name.partition("/")[0] == "observations"


def is_info(name: str) -> bool:
    """Whether the array holds one of replay's other fields, such as the policy's version."""
    return name.startswith("infos/")


def ends_episode(steps: Steps) -> np.ndarray:
    """For each step, whether it is the last of its episode."""
    return steps["terminals"] | steps["timeouts"]


def row_dtype(layout: Layout, *extra_columns: tuple[str, str]) -> np.dtype:
    """A structured dtype for one row of replay: its kind, the extra columns, and its fields."""
    fields = [(field.name, field.dtype, field.shape) for field in layout.fields]
    return np.dtype([(KIND, "uint8"), *extra_columns, *fields])
