"""The observer that writes TF-Agents trajectories to a Sluice server's block tables."""

import atexit
import logging
from typing import Any, Literal, Self

import numpy as np

from sluice_client.arguments import address_of, positive_integer
from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.layout import Field, Layout, RowKind, path_name
from sluice_client.writing.row_writer import RowWriter

from .nests import NestForm

_log = logging.getLogger("sluice")

_KIND_OF_STEP_TYPE = np.array([RowKind.STEP, RowKind.STEP, RowKind.RESET], np.uint8)
_EXIT_SECONDS = 10.0


class BlockObserver:
    """Sends each flush as one message. The server cuts blocks, and `SequenceStream` reads them.

    Args:
        server: An address, or a `reverb.Client` for it.
        flush_interval: The most calls that are batched into one flush, or "auto".
        timeout_seconds: How long to wait for a server that is down. None waits, and says so.
    """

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
        self._open: tuple[NestForm, RowWriter] | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._close_quietly()

    def __call__(self, trajectory: Any) -> None:
        """Takes one step of one environment or of a batch. Blocks while the server is behind."""
        form, writer = self._open or self._start(trajectory)
        values = form.flatten(trajectory)
        writer.append(_KIND_OF_STEP_TYPE[values[0], ...], values)

    def flush(self) -> None:
        """Blocks until every step so far can be sampled."""
        if self._open is not None:
            self._open[1].make_available(wait=True)

    def close(self) -> None:
        """Blocks until every step can be sampled and, if the server keeps a journal, is saved."""
        self._close(None)

    def _close(self, timeout_seconds: float | None) -> None:
        self._closed = True
        atexit.unregister(self._close_quietly)
        if self._open is not None:
            self._open[1].close(timeout_seconds)

    def _close_quietly(self) -> None:
        try:
            self._close(_EXIT_SECONDS)
        except SluiceError as error:
            _log.warning("The last steps may not have been written. %s", error)

    def _start(self, trajectory: Any) -> tuple[NestForm, RowWriter]:
        if self._closed:
            raise ValueError("The observer has been closed.")
        if getattr(trajectory, "_fields", ())[:1] != ("step_type",):
            raise DataError(f"BlockObserver takes a Trajectory, not {type(trajectory).__name__}.")
        form = NestForm(trajectory)
        fields = []
        for path, dtype, shape in zip(form.paths, form.dtypes, form.row_shapes, strict=True):
            if dtype.kind not in "biuf":
                raise DataError(f"{path_name(path)} holds {dtype}, but blocks hold only numbers.")
            name: Any = dtype.name
            fields.append(Field(path, name, shape))
        writer = RowWriter(
            self._address,
            Layout("trajectory", tuple(fields)),
            form.envs,
            flush_interval=self._flush_interval,
            timeout_seconds=self._timeout_seconds,
            make_available_when_idle=True,  # A script that does not flush may be waiting to read.
        )
        self._open = form, writer
        atexit.register(self._close_quietly)
        return self._open
