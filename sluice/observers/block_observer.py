"""The observer that writes TF-Agents' trajectories to a Sluice server, each step once."""

import logging
from typing import Any, Literal, Self

import numpy as np

from sluice_client.arguments import address_of, positive_integer
from sluice_client.errors import ConfigError, DataError, SluiceError
from sluice_client.host_process.exit_hook import ExitHook
from sluice_client.host_process.forks import call_in_forked_child
from sluice_client.wire.layout import Field, Layout, RowKind, path_name
from sluice_client.writing.row_writer import RowWriter

from .nests import NestSpec, checked_step_types

_log = logging.getLogger("sluice")

# Indexed by FIRST, MID and LAST. A trajectory that starts at LAST leads to the next episode.
_KIND_OF_STEP_TYPE = np.array([RowKind.STEP, RowKind.STEP, RowKind.RESET], np.uint8)
_NUMBER_KINDS = "biuf"  # NumPy's codes for booleans, integers, unsigned integers and floats.
_INTEGER_KINDS = "iu"
_EXIT_SECONDS = 10.0


class BlockObserver:
    """Writes TF-Agents' trajectories to a Sluice server, from which `SequenceStream` reads them.

    Each step is sent once, however many sequences it is part of. The server stores runs of one
    environment's steps as *blocks*, and the reader takes its sequences from those.

    The observer is a thin layer on a `RowWriter`, which has the background thread. It makes the
    writer at the first call, whose fields all later calls must have. An observer that is still
    open at exit closes itself. In a forked child it starts afresh, with a writer of its own.

    One thread at a time may give it steps, since the order of the calls is the order of the steps.
    Once the first call has returned, any thread may flush or close it.

    Args:
        server: An address, a `ReplayServer`, or a `reverb.Client` for the server.
        flush_interval: The most calls that are batched into one flush, or "auto".
        timeout_seconds: How long to wait for a server that is down. With None, the observer waits
            for ever, and logs a warning now and then.
    """

    # These are set at the first call, before `_writer`.
    _spec: NestSpec
    _exit_hook: ExitHook

    def __init__(
        self,
        server: Any,
        *,
        flush_interval: int | Literal["auto"] = 100,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        self._address = address_of(server)
        self._flush_interval = flush_interval
        if flush_interval != "auto":
            self._flush_interval = positive_integer("flush_interval", flush_interval)
        self._timeout_seconds = timeout_seconds
        self._writer: RowWriter | None = None
        self._closed = False
        call_in_forked_child(self, BlockObserver._leave_writer_to_parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:  # A failure to close must not hide the error that ended the block.
            self._close_quietly()

    def __call__(self, trajectory: Any) -> None:
        """Takes one step of one environment or of a batch. Waits while the server is behind.

        Raises:
            DataError: The step cannot be stored as it is, and was not taken: the error names the
                field. Or a flush left out steps whose observation or reward was not finite.
            ConfigError: The fields differ from those that the server holds.
            WaitTimeout: The server has been down for `timeout_seconds` of this call. The step has
                been taken, and is delivered with the others once the server is back.
            ValueError: The observer has been closed.
        """
        writer = self._writer or self._open_writer(trajectory)
        values = self._spec.flatten(trajectory)
        step_types = values[0]
        checked_step_types(step_types)
        writer.append(_KIND_OF_STEP_TYPE[step_types, ...], values)

    def flush(self) -> None:
        """Waits until every step so far can be sampled. Raises delivery errors as a call does."""
        if self._writer is not None:
            self._writer.make_available(wait=True)

    def close(self) -> None:
        """Waits until every step can be sampled and, if the server keeps a journal, is saved.

        Raises errors of delivery as a call does, and the observer is closed in any case. After an
        interrupt delivery goes on, and another `close`, or the exit, waits for it.
        """
        self._close(timeout_seconds=None)

    def _close(self, timeout_seconds: float | None) -> None:
        self._closed = True
        if self._writer is None:
            return
        try:
            self._writer.close(timeout_seconds)
        finally:
            if not self._writer.is_delivering:
                self._exit_hook.cancel()

    def _close_quietly(self) -> None:
        try:
            self._close(_EXIT_SECONDS)
        except SluiceError as error:
            _log.warning("The last steps may not have been written. %s", error)

    def _leave_writer_to_parent(self) -> None:
        self._writer = None

    def _open_writer(self, trajectory: Any) -> RowWriter:
        """Makes the writer, for rows like those of this first step."""
        if self._closed:
            raise ConfigError("The observer has been closed.")
        field_names = getattr(trajectory, "_fields", ())
        if field_names[:1] != ("step_type",):
            raise DataError(f"BlockObserver takes a Trajectory, not {type(trajectory).__name__}.")
        self._spec = NestSpec(trajectory)
        _check_first_step_type(self._spec, trajectory)
        writer = RowWriter(
            self._address,
            _layout_of(self._spec),
            self._spec.envs,
            flush_interval=self._flush_interval,
            timeout_seconds=self._timeout_seconds,
            make_available_when_idle=True,  # A script that does not flush may be waiting to read.
        )
        self._exit_hook = ExitHook(self._close_quietly)
        self._writer = writer
        return writer


def _check_first_step_type(spec: NestSpec, trajectory: Any) -> None:
    leaf = spec.leaves[0] if spec.leaves else None
    if leaf is None or leaf.path != ("step_type",):
        raise DataError("step_type must be one integer, or an array of them.")
    if leaf.dtype.kind not in _INTEGER_KINDS:
        raise DataError(f"step_type holds {leaf.dtype}, but it must be an integer.")
    checked_step_types(np.asarray(trajectory.step_type))


def _layout_of(spec: NestSpec) -> Layout:
    fields = []
    for leaf in spec.leaves:
        if leaf.dtype.kind not in _NUMBER_KINDS:
            raise DataError(
                f"{path_name(leaf.path)} holds {leaf.dtype}, but blocks hold only numbers."
            )
        dtype_name: Any = leaf.dtype.name  # `Field` declares a literal type for it.
        fields.append(Field(leaf.path, dtype_name, leaf.row_shape))
    layout = Layout("trajectory", tuple(fields))
    layout.check_names()
    return layout
