"""What both dataset formats are read into and written from: batches of consecutive steps."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator

import numpy as np

from sluice_client.errors import Interrupted
from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Field, Layout, path_name

_log = logging.getLogger("sluice")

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
_REPORT_SECONDS = 10.0


def array_name(field: Field) -> str:
    head, *rest = field.path
    return path_name((_NAMES[head], *rest) if head in _NAMES else ("infos", *field.path))


def is_observation(name: str) -> bool:
    return name.partition("/")[0] == "observations"


def ends(steps: Steps) -> np.ndarray:
    return steps["terminals"] | steps["timeouts"]


def row_dtype(layout: Layout, *more: tuple[str, str]) -> np.dtype:
    return np.dtype([(KIND, "uint8"), *more, *((f.name, f.dtype, f.shape) for f in layout.fields)])


class Tally:
    """Counts the steps of a long job, says now and then how far it is, and ends it at Ctrl-C."""

    def __init__(self, verb: str, stop: threading.Event) -> None:
        self.steps = self.episodes = 0
        self._verb = verb
        self._stop = stop
        self._reported_at = time.monotonic()

    def add(self, steps: int) -> None:
        if self._stop.is_set():
            raise Interrupted
        self.steps += steps
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._reported_at = time.monotonic()
            _log.info("%s %s steps so far.", self._verb, f"{self.steps:,}")

    def follow(self, batches: Iterable[Steps]) -> Iterator[Steps]:
        for steps in batches:
            self.add(len(steps["rewards"]))
            self.episodes += np.count_nonzero(ends(steps))
            yield steps
