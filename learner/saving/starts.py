"""Numbers the learner's starts on a run folder.

A start is one launch of the learner: the first is number 0, and each resume has a higher number.
Actors seed themselves from that number, so a resumed run does not repeat its random streams.
"""

import contextlib
from pathlib import Path

from sluice_client.errors import DataError
from sluice_core.runs import run_folder, storage
from sluice_core.runs.checkpoints import Checkpoint


def count_start(run_dir: Path, resumed: Checkpoint | None) -> int:
    """Records a start, and returns a number that no earlier one had, even if it saved nothing."""
    start_number = 0 if resumed is None else resumed.state["start"] + 1
    path = run_dir / run_folder.STARTS
    with contextlib.suppress(DataError):  # The checkpoint's number is nearly as good.
        recorded = storage.read_record(path, run_folder.STARTS_VERSION)["starts"]
        start_number = max(start_number, recorded)
    storage.write_record(path, run_folder.STARTS_VERSION, {"starts": start_number + 1})
    return start_number
