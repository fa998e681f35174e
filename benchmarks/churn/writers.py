"""The writers of the trials. Their frames are noise, which does not compress."""

import os
import signal
import time

import numpy as np

from sluice_client.errors import DataError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.wire.layout import Field, Layout
from sluice_client.writing.row_writer import RowWriter

_FRAME_SHAPE = (84, 84, 3)
_FRAMES = Layout("trajectory", (Field(("observation",), "uint8", _FRAME_SHAPE),))
_VECTORS = Layout("trajectory", (Field(("observation",), "float32", (17,)),))
_SERVER_DOWN_SECONDS = 20.0
_CLOSE_SECONDS = 600.0
_POLL_SECONDS = 0.05


def write_frames(address: str, envs: int, calls: int) -> str | None:
    """Writes and closes. Returns the server's reason if it refuses the writer."""
    try:
        writer = _writer_of_frames(address, envs, calls)
        writer.close(_CLOSE_SECONDS)
    except DataError as error:
        return str(error)
    return None


def write_frames_and_die(address: str, envs: int, calls: int) -> None:
    """Kills this process once the server has every step, without telling it so."""
    writer = _writer_of_frames(address, envs, calls)
    with Connection(address) as connection:
        while True:
            report = control.await_server(connection, _SERVER_DOWN_SECONDS).writers.get(writer.id)
            if report is not None and (report.problem or report.steps == envs * calls):
                break
            time.sleep(_POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


def write_briefly(address: str, steps: int) -> float:
    """Connects, writes a few small steps and closes. Returns the seconds that this took."""
    began = time.perf_counter()
    writer = RowWriter(
        address, _VECTORS, 1, flush_interval=100, timeout_seconds=_SERVER_DOWN_SECONDS
    )
    for _ in range(steps):
        writer.append(np.zeros(1, np.uint8), [np.ones((1, 17), np.float32)])
    writer.close(_CLOSE_SECONDS)
    return time.perf_counter() - began


def _writer_of_frames(address: str, envs: int, calls: int) -> RowWriter:
    frames = np.random.default_rng(0).integers(256, size=(envs, *_FRAME_SHAPE), dtype=np.uint8)
    writer = RowWriter(
        address, _FRAMES, envs, flush_interval=1, timeout_seconds=_SERVER_DOWN_SECONDS
    )
    for _ in range(calls):
        frames += 1  # Or else a block's rows would be alike, and compress.
        writer.append(np.zeros(envs, np.uint8), [frames])
    return writer
