"""Shows a run's progress: as a bar on a terminal, and elsewhere as lines."""

import collections
import contextlib
import logging
import sys
import time
from typing import Self, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sluice_core.config.schema import LearnerConfig

from .progress import RecentRate, count_of_phase, progress_line

_log = logging.getLogger("sluice")

_SECONDS_BETWEEN_LINES = 5.0


class ProgressDisplay(logging.Handler):
    """Shows a run's progress. Inside its `with` block, Sluice's log is printed above the bar.

    Any thread may call `show`, as the relay threads of child processes do. Only one thread at a
    time may call the other methods. Rich redraws the bar in a thread of its own.
    """

    def __init__(self, config: LearnerConfig, output: TextIO) -> None:
        super().__init__()
        self._output = output
        self._config = config
        self._rates_by_unit: dict[str, RecentRate] = collections.defaultdict(RecentRate)
        self._latest_line = ""
        self._printed_at = time.monotonic()
        self._bar = _make_bar(output)
        if self._bar is not None:
            self._bar_task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        self._earlier_handlers = _log.handlers
        _log.handlers = [self]
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
        _log.handlers = self._earlier_handlers

    def emit(self, record: logging.LogRecord) -> None:
        """Prints a log message. The `logging` module calls this."""
        self.show(record.getMessage())

    def show(self, line: str) -> None:
        """Prints a line, above the bar if there is one."""
        with contextlib.suppress(OSError):  # The terminal has gone, and the run must still save.
            if self._bar is None:
                self._output.write(line + "\n")
            else:
                self._bar.console.out(line, highlight=False)

    def update(self, steps: int, updates: int, mean_return: float | None) -> None:
        """Moves the bar. Without one, it prints a line if none was printed for a few seconds."""
        now = time.monotonic()
        count = count_of_phase(self._config, steps, updates)
        rate = self._rates_by_unit[count.unit].update(count.done, now)
        line = progress_line(count, rate, mean_return)
        if self._bar is not None:
            self._bar.update(
                self._bar_task, completed=count.done, total=count.total, description=line
            )
        elif now - self._printed_at >= _SECONDS_BETWEEN_LINES:
            self.show(line)
            self._printed_at = now
        self._latest_line = line

    def finish(self) -> None:
        """Makes the last figures the ones that stay on the screen."""
        if self._bar is None and self._latest_line:
            self.show(self._latest_line)


def _make_bar(output: TextIO) -> Progress | None:
    """Returns a bar, or None if `output` is not a terminal that can redraw a line."""
    if not output.isatty():
        return None
    console = Console(file=output)
    if console.is_dumb_terminal:
        return None
    text_column = TextColumn("{task.description}", markup=False)
    # Rich would send `sys.stderr` straight to `output`, past any filter of harmless lines.
    return Progress(
        BarColumn(),
        text_column,
        console=console,
        refresh_per_second=4,
        redirect_stderr=output is sys.stderr,
    )
