"""The drop-in for TF-Agents' Reverb observers."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sluice_client.arguments import address_of, positive_integer
from sluice_client.errors import ConfigError, SluiceError
from sluice_client.wire.layout import FIRST, LAST

from .item_sender import ItemSender
from .item_windows import Windows
from .nests import NestForm

_log = logging.getLogger("sluice")

_MOST_PENDING = 49  # For each environment. Reverb's own writer warns at 50.
_FLUSH_SECONDS = 1.0
_EXIT_SECONDS = 10.0


class FlushingObserver:
    """Writes the items of `ReverbAddTrajectoryObserver`, in batches, to any Reverb server.

    The positional arguments are that class's. A batched environment's members are written as if
    each had an observer of its own.

    Args:
        flush_interval: The most calls that are batched into one flush.
        cut_at_episode_end: False gives the items of `ReverbTrajectorySequenceObserver`.
        timeout_seconds: How long a flush may block. None waits, and says what it waits for.
    """

    def __init__(
        self,
        py_client: Any,
        table_name: str | Sequence[str],
        sequence_length: int,
        stride_length: int = 1,
        priority: float = 1,
        pad_end_of_episodes: bool = False,
        tile_end_of_episodes: bool = False,
        *,
        flush_interval: int = 24,
        cut_at_episode_end: bool = True,
        timeout_seconds: float | None = None,
    ) -> None:
        self._py_client = py_client
        self._address = address_of(py_client)
        self._tables = [table_name] if isinstance(table_name, str) else list(table_name)
        self._length = positive_integer("sequence_length", sequence_length)
        self._stride = positive_integer("stride_length", stride_length)
        self._flush_interval = positive_integer("flush_interval", flush_interval)
        if not self._tables:
            raise ConfigError("table_name is empty. Name at least one table.")
        if not 0 <= priority < math.inf:  # Any other would wedge a prioritized table.
            raise ConfigError(f"priority must be finite and 0 or more, but it is {priority}.")
        if tile_end_of_episodes and not pad_end_of_episodes:
            raise ConfigError("tile_end_of_episodes needs pad_end_of_episodes=True.")
        self._priority = float(priority)
        self._pad, self._tile = pad_end_of_episodes, tile_end_of_episodes
        self._cut_at_episode_end = cut_at_episode_end
        self._timeout_seconds = timeout_seconds
        self._most_windows = max(_MOST_PENDING // len(self._tables), 1)
        self._form: NestForm | None = None
        self._episodes: list[Windows] = []  # The current one of each environment.
        self._ended: list[Windows] = []  # Those that are over, and have windows to send.
        self._pending: list[int] = []  # Windows to send, for each environment.
        self._calls = 0
        self._flushed_at = time.monotonic()
        self._lock = threading.RLock()
        self._sender: ItemSender | None = None
        self.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._close_quietly()

    @property
    def py_client(self) -> Any:
        return self._py_client

    def get_table_signature(self) -> Any:
        return self._py_client.server_info(60)[self._tables[0]].signature

    def __call__(self, trajectory: Any) -> None:
        """Takes one step. Blocks during a flush, until the server has confirmed its items."""
        with self._lock:
            self._open_sender()
            form = self._form or self._start(trajectory)
            values = [value.copy() for value in form.flatten(trajectory)]
            ends = np.ravel(trajectory.step_type) == LAST if self._cut_at_episode_end else None
            for env in range(form.envs):
                self._append(env, [value[env, ...] for value in values] if form.batched else values)
                if ends is not None and ends[env]:
                    self._end_episode(env, pad=self._pad)
            self._calls += 1
            if self._calls >= self._flush_interval:
                self.flush()

    def flush(self) -> None:
        """Blocks until the server has confirmed every complete sequence."""
        self._flush(self._timeout_seconds)

    def reset(self, write_cached_steps: bool = True) -> None:
        """Ends every environment's episode, padded if so configured, and flushes."""
        with self._lock:
            self.open()
            counts = [episode.count - self._length for episode in self._episodes if episode.count]
            left_over = any(count < 0 or count % self._stride for count in counts)
            if write_cached_steps and left_over and not self._pad:
                raise ValueError(
                    "write_cached_steps is True, but not enough steps remain to write an item "
                    f"with sequence_length={self._length}. Set pad_end_of_episodes=True, or pass "
                    "write_cached_steps=False to drop them."
                )
            for env in range(len(self._episodes)):
                self._end_episode(env, pad=self._pad and write_cached_steps)
            self.flush()

    def open(self) -> None:
        """Opens a closed observer again."""
        with self._lock:
            if self._sender is None:
                self._sender = ItemSender(self._address, self._tables, self._priority)
                threading.Thread(target=self._flush_idle, args=(self._sender,), daemon=True).start()
                atexit.register(self._close_quietly)

    def close(self) -> None:
        """Flushes, and drops the steps that make no complete sequence."""
        self._close(self._timeout_seconds)

    def _close(self, timeout_seconds: float | None) -> None:
        with self._lock:
            if self._sender is not None:
                try:
                    self._flush(timeout_seconds)
                finally:
                    atexit.unregister(self._close_quietly)
                    self._sender.close()
                    self._sender, self._form = None, None
                    self._episodes, self._ended, self._pending = [], [], []

    def _close_quietly(self) -> None:
        try:
            self._close(_EXIT_SECONDS)
        except SluiceError as error:
            _log.warning("The last items may not have been written. %s", error)

    def _open_sender(self) -> ItemSender:
        if self._sender is None:
            raise ValueError("The observer has been closed. Call open() to use it again.")
        return self._sender

    def _start(self, trajectory: Any) -> NestForm:
        self._form = form = NestForm(trajectory)
        self._episodes = [Windows(self._length, self._stride) for _ in range(form.envs)]
        self._pending = [0] * form.envs
        return form

    def _append(self, env: int, row: Sequence[np.ndarray]) -> None:
        episode = self._episodes[env]
        before = len(episode.ready)
        episode.append(row)
        self._pending[env] += len(episode.ready) - before
        if self._pending[env] >= self._most_windows:
            self._calls = self._flush_interval

    def _end_episode(self, env: int, *, pad: bool) -> None:
        episode = self._episodes[env]
        if pad and episode.count:
            padding = self._padding_row()
            for _ in range(self._length - (1 if self._tile else episode.count)):
                self._append(env, padding)
        if episode.ready:
            self._ended.append(episode)
        self._episodes[env] = Windows(self._length, self._stride)

    def _padding_row(self) -> list[np.ndarray]:
        """A boundary step, with zeros everywhere else."""
        assert self._form is not None
        step_types: dict[tuple, int] = {("step_type",): LAST, ("next_step_type",): FIRST}
        parts = zip(self._form.paths, self._form.row_shapes, self._form.dtypes, strict=True)
        return [
            np.full(shape, b"" if dtype.kind == "O" else step_types.get(path, 0), dtype)
            for path, shape, dtype in parts
        ]

    def _flush(self, timeout_seconds: float | None) -> None:
        with self._lock:
            sender = self._open_sender()
            sender.finish(timeout_seconds)
            self._start_batch(sender)
            sender.finish(timeout_seconds)

    def _start_batch(self, sender: ItemSender) -> None:
        sender.start([*self._ended, *self._episodes], self._episodes)
        self._ended, self._pending = [], [0] * len(self._pending)
        self._calls, self._flushed_at = 0, time.monotonic()

    def _flush_idle(self, sender: ItemSender) -> None:
        """A script that never flushes may be waiting to read the items that are held here."""
        while self._sender is sender:
            time.sleep(_FLUSH_SECONDS / 4)
            with self._lock:
                try:
                    due = time.monotonic() - self._flushed_at >= _FLUSH_SECONDS
                    if self._sender is sender and sender.confirm(0) and due:
                        self._start_batch(sender)
                        sender.confirm(0.05)
                except SluiceError as error:  # The next flush raises it too.
                    _log.error("%s", error)
                    return
