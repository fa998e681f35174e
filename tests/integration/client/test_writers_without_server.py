"""What the writers do in the caller's thread, seen on a port where no server answers."""

import concurrent.futures
import contextlib
import time

import numpy as np
import pytest

from sluice.observers.items.settings import ItemSettings
from sluice.observers.items.writer import ItemWriter
from sluice_client.errors import DataError, Unavailable, WaitTimeout
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.writing.row_writer import RowWriter
from tests.support import processes

LAYOUT = Layout("trajectory", (Field(("reward",), "float32"),))


@contextlib.contextmanager
def row_writer(port, flush_interval):
    writer = RowWriter(
        f"127.0.0.1:{port}",
        LAYOUT,
        envs=1,
        flush_interval=flush_interval,
        timeout_seconds=None,
        stall_seconds=0.01,
    )
    try:
        yield writer
    finally:
        with pytest.raises(WaitTimeout):
            writer.close(timeout_seconds=0.01)


def append(writer, reward=0.0):
    writer.append(np.uint8([RowKind.STEP]), [np.float32([reward])])


def test_a_writer_flushes_at_every_interval_and_counts_what_was_never_saved(port):
    flushed_steps = []
    with row_writer(port, flush_interval=3) as writer:
        for _ in range(7):
            append(writer)
            flushed_steps.append(writer.steps)
    assert flushed_steps == [0, 0, 3, 3, 3, 6, 6]
    assert writer.steps == 7
    assert writer.unsaved_flushes == 2
    with pytest.raises(ValueError, match="closed"):
        append(writer)


def test_with_auto_the_first_call_after_the_deadline_flushes(port):
    with row_writer(port, "auto") as writer:
        append(writer)
        time.sleep(0.06)
        append(writer)
        assert writer.steps == 2


def test_the_call_that_fills_the_outbox_waits_for_room(port):
    with row_writer(port, flush_interval=1) as writer:
        for _ in range(7):
            append(writer)
        with pytest.raises(WaitTimeout, match="take more messages"):
            append(writer)


def test_the_call_that_flushes_a_nan_raises_once_and_the_writer_goes_on(port):
    with row_writer(port, flush_interval=2) as writer:
        append(writer, reward=np.nan)
        with pytest.raises(DataError, match="reward is not finite at step 0"):
            append(writer)
        append(writer)
        append(writer)
        assert writer.steps == 3


def test_closing_an_item_writer_ends_the_wait_of_another_thread(port):
    settings = ItemSettings(
        tables=("table",),
        sequence_length=1,
        stride_length=1,
        priority=1.0,
        pad_end_of_episodes=False,
        tile_end_of_episodes=False,
        stop_at_episode_end=False,
        flush_interval=1,
    )
    writer = ItemWriter(f"127.0.0.1:{port}", settings, timeout_seconds=30)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        call = pool.submit(writer.add, np.int64(1))
        processes.until(lambda: not writer._due_flush.is_done, "the call to flush")
        with pytest.raises(WaitTimeout):
            writer._close(timeout_seconds=0.2)
        with pytest.raises(Unavailable, match="closed before table"):
            call.result()
