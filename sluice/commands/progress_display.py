"""A progress bar on a terminal, and plain lines elsewhere."""

import collections
import datetime
import logging
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_log = logging.getLogger("sluice")

_LINE_SECONDS = 5.0
_RATE_SECONDS = 20.0


class Display(logging.Handler):
    """While it is open, log messages are printed above the bar."""

    def __init__(self, max_steps: int) -> None:
        super().__init__()
        self._max_steps = max_steps
        self._history: collections.deque[tuple[float, int]] = collections.deque()
        self._text = ""
        self._printed_at = time.monotonic()
        self._bar: Progress | None = None
        if sys.stderr.isatty() and not (console := Console(stderr=True)).is_dumb_terminal:
            columns = BarColumn(), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=console, refresh_per_second=4)
            self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        self._handlers, _log.handlers = _log.handlers, [self]
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
        _log.handlers = self._handlers

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())

    def show(self, line: str) -> None:
        try:
            if self._bar is None:
                sys.stderr.write(line + "\n")
            else:
                self._bar.console.out(line, highlight=False)
        except OSError:  # The terminal has gone, and the run must still be saved.
            pass

    def update(self, steps: int, mean_return: float | None) -> None:
        now = time.monotonic()
        if self._history and steps < self._history[-1][1]:  # A learner resumed from further back.
            self._history.clear()
        if not self._history or steps != self._history[-1][1]:
            self._history.append((now, steps))
        while len(self._history) > 2 and now - self._history[0][0] > _RATE_SECONDS:
            self._history.popleft()
        began, first = self._history[0]
        rate = (steps - first) / (now - began) if steps > first else 0.0
        left = (
            datetime.timedelta(seconds=round(max(self._max_steps - steps, 0) / rate))
            if rate
            else "-"
        )
        shown_return = "-" if mean_return is None else f"{mean_return:,.1f}"
        text = (f"{steps:,}/{self._max_steps:,} steps | {rate:,.0f} steps/s | "
                f"return {shown_return} | {left} left")  # fmt: skip
        if self._bar is not None:
            self._bar.update(self._task, completed=steps, total=self._max_steps, description=text)
        elif now - self._printed_at >= _LINE_SECONDS:
            self.show(text)
            self._printed_at = now
        self._text = text

    def finish(self) -> None:
        """Makes the last figures the ones that stay on the screen."""
        if self._bar is None and self._text:
            self.show(self._text)
