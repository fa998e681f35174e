"""The observer that writes TF-Agents' trajectories to a Sluice server, each step once."""

from typing import Any, Literal, Self

import numpy as np

from sluice_client import arguments
from sluice_client.errors import DataError
from sluice_client.wire.layout import Field, Layout, RowKind, path_name
from sluice_client.writing.hosted_writer import HostedWriter
from sluice_client.writing.row_writer import RowWriter

from .nests import NestSpec, checked_step_types

# Indexed by FIRST, MID and LAST. A trajectory that starts at LAST leads to the next episode.
_KIND_OF_STEP_TYPE = np.array([RowKind.STEP, RowKind.STEP, RowKind.RESET], np.uint8)
_NUMBER_KINDS = "biuf"  # NumPy's codes for booleans, integers, unsigned integers and floats.
_INTEGER_KINDS = "iu"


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

    def __init__(
        self,
        server: Any,
        *,
        flush_interval: int | Literal["auto"] = 100,
        timeout_seconds: float | None = 300.0,
    ) -> None:
        self._address = arguments.address_of(server)
        self._flush_interval = arguments.flush_interval(flush_interval)
        self._timeout_seconds = timeout_seconds
        self._hosted = HostedWriter[NestSpec]("observer")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._hosted.leave_context(error_type)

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
        spec, writer = self._hosted.opened or self._open_writer(trajectory)
        values = spec.flatten(trajectory)
        step_types = values[0]
        checked_step_types(step_types)
        writer.append(_KIND_OF_STEP_TYPE[step_types, ...], values)

    def flush(self) -> None:
        """Waits until every step so far can be sampled. Raises delivery errors as a call does."""
        self._hosted.flush()

    def close(self) -> None:
        """Waits until every step can be sampled and, if the server keeps a journal, is saved.

        Raises errors of delivery as a call does, and the observer is closed in any case. After an
        interrupt delivery goes on, and another `close`, or the exit, waits for it.
        """
        self._hosted.close()

    def _open_writer(self, trajectory: Any) -> tuple[NestSpec, RowWriter]:
        """Makes the writer, for rows like those of this first step."""
        self._hosted.check_not_closed()
        field_names = getattr(trajectory, "_fields", ())
        if field_names[:1] != ("step_type",):
            raise DataError(f"BlockObserver takes a Trajectory, not {type(trajectory).__name__}.")
        spec = NestSpec(trajectory)
        _check_first_step_type(spec, trajectory)
        writer = RowWriter(
            self._address,
            _layout_of(spec),
            spec.envs,
            flush_interval=self._flush_interval,
            timeout_seconds=self._timeout_seconds,
            make_available_when_idle=True,  # A script that does not flush may be waiting to read.
        )
        return self._hosted.adopt(spec, writer)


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
