"""Shows the progress of a learner that has no supervisor to show it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from sluice_core.config.schema import LearnerConfig
from sluice_core.monitoring.figures import Figure
from sluice_core.processes.progress_display import ProgressDisplay

_UPDATE_SECONDS = 0.5


@contextlib.contextmanager
def showing_progress(
    read_figures: Callable[[], list[Figure]], config: LearnerConfig, output: TextIO
) -> Iterator[None]:
    """Shows the learner's progress and return on `output`, from a thread that reads its figures."""
    done = threading.Event()

    def update() -> None:
        values = {figure.name: figure.value for figure in read_figures()}
        steps = int(values["learner_steps_total"])
        updates = int(values["learner_updates_total"])
        display.update(steps, updates, values.get("learner_mean_return"))

    def update_until_done() -> None:
        while not done.wait(_UPDATE_SECONDS):
            update()

    with ProgressDisplay(config, output) as display:
        thread = threading.Thread(target=update_until_done, name="sluice-progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            update()
            display.finish()
