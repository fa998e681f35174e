"""What both dataset formats are read into and written from: batches of consecutive steps."""

import numpy as np

from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Field, Layout, path_name

# Arrays of one length, named as in the NumPy format. An episode may run on into the next batch,
# and its last step has `terminals` or `timeouts`.
Steps = dict[str, np.ndarray]

BATCH_BYTES = 8 << 20
NEXT = "next_"

_NAMES: dict[str | int, str] = {
    "observation": "observations",
    "action": "actions",
    "reward": "rewards",
    "terminated": "terminals",
    "truncated": "timeouts",
}


def array_name(field: Field) -> str:
    head, *rest = field.path
    return path_name((_NAMES[head], *rest) if head in _NAMES else ("infos", *field.path))


def is_observation(name: str) -> bool:
    return name.partition("/")[0] == "observations"


def ends(steps: Steps) -> np.ndarray:
    return steps["terminals"] | steps["timeouts"]


def row_dtype(layout: Layout, *more: tuple[str, str]) -> np.dtype:
    return np.dtype([(KIND, "uint8"), *more, *((f.name, f.dtype, f.shape) for f in layout.fields)])
