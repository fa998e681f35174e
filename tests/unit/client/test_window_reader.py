"""The reader that refills a sample pool, with a scripted sampler in place of a server."""

import collections
import concurrent.futures
import queue
import threading
import time
import types

import numpy as np
import pytest

from sluice_client.errors import Unavailable
from sluice_client.reading.block_samplers import FetchedBlocks
from sluice_client.reading.every_window import EveryWindow
from sluice_client.reading.sample_pool import SamplePool
from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.reading.window_reader import WindowReader
from sluice_client.wire.blocks import BlockFormat
from tests.support.wire_examples import NUMBERED, numbered_blocks, windows_of

BLOCK_FORMAT = BlockFormat(NUMBERED, context=1, length=4)


class ScriptedSampler:
    """Each fetch gives the next block of a script, or raises the next error."""

    def __init__(self, script):
        self.script = collections.deque(script)
        self.during_fetch = lambda: None

    def fetch(self):
        self.during_fetch()
        if not self.script:
            return None
        entry = self.script.popleft()
        if isinstance(entry, BaseException):
            raise entry
        return FetchedBlocks(entry, keys=[0])


class InterruptedLock:
    """Wraps a lock, and raises `KeyboardInterrupt` in place of one of its acquisitions."""

    def __init__(self, lock, interrupted_acquisition):
        self._lock = lock
        self._acquisitions_left = interrupted_acquisition

    def __enter__(self):
        self._acquisitions_left -= 1
        if self._acquisitions_left == 0:
            raise KeyboardInterrupt
        self._lock.acquire()

    def __exit__(self, *_):
        self._lock.release()


def reader_of(sampler):
    extractor = TrajectoryExtractor(BLOCK_FORMAT, length=2, stride=1)
    source = EveryWindow(sampler, BLOCK_FORMAT, extractor, np.random.default_rng(0))
    return WindowReader(source, SamplePool(BLOCK_FORMAT, extractor))


def expiring_reader(seconds):
    """Reads two blocks in order, whose windows expire so long after each is fetched."""
    extractor = TrajectoryExtractor(BLOCK_FORMAT, length=2, stride=1)
    sampler = ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4, 4]))
    source = EveryWindow(sampler, BLOCK_FORMAT, extractor, rng=None)

    def draw(wanted):
        return source.draw(wanted)._replace(expires_at=time.monotonic() + seconds)

    return WindowReader(types.SimpleNamespace(draw=draw), SamplePool(BLOCK_FORMAT, extractor))


def pairs(count):
    return [(number, number + 1) for number in range(count)]


def test_it_fetches_only_what_a_batch_needs():
    sampler = ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4, 4, 4]))
    assert sorted(windows_of(reader_of(sampler).take(7))) == pairs(7)
    assert len(sampler.script) == 1


def test_windows_that_cannot_fill_a_batch_are_kept_until_more_arrive():
    first, second = numbered_blocks(BLOCK_FORMAT, [4, 4])
    sampler = ScriptedSampler([first])
    reader = reader_of(sampler)
    assert reader.take(7) is None
    assert reader.held == 3

    sampler.script.append(second)

    assert sorted(windows_of(reader.take(7))) == pairs(7)


def test_a_last_batch_may_be_smaller_but_is_never_empty():
    reader = reader_of(ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4])))
    assert sorted(windows_of(reader.take(7, accept_fewer=True))) == pairs(3)
    assert reader.take(7, accept_fewer=True) is None


@pytest.mark.parametrize("error_type", [Unavailable, KeyboardInterrupt])
def test_an_error_during_a_fetch_loses_no_window(error_type):
    first, second = numbered_blocks(BLOCK_FORMAT, [4, 4])
    reader = reader_of(ScriptedSampler([first, error_type(), second]))
    with pytest.raises(error_type):
        reader.take(7)
    assert sorted(windows_of(reader.take(7))) == pairs(7)


def test_what_was_gathered_for_a_large_batch_that_failed_makes_small_batches_of_the_right_size():
    reader = reader_of(ScriptedSampler([*numbered_blocks(BLOCK_FORMAT, [4, 4]), Unavailable()]))
    with pytest.raises(Unavailable):
        reader.take(100)
    batches = [windows_of(reader.take(3, accept_fewer=True)) for _ in range(3)]
    assert [len(batch) for batch in batches] == [3, 3, 1]
    assert sorted(window for batch in batches for window in batch) == pairs(7)


@pytest.mark.parametrize("acquisition", [1, 2, 3], ids=["first", "for the fetch", "after it"])
def test_ctrl_c_while_waiting_for_the_lock_does_not_hang_later_reads(acquisition):
    reader = reader_of(ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4, 4])))
    reader._lock = InterruptedLock(reader._lock, acquisition)
    with pytest.raises(KeyboardInterrupt):
        reader.take(1)

    batches = queue.SimpleQueue()
    threading.Thread(target=lambda: batches.put(reader.take(4)), daemon=True).start()

    assert len(windows_of(batches.get(timeout=10))) == 4


def test_blocks_with_no_window_do_not_end_the_reading_of_a_read_once_table():
    reader = reader_of(ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [1, 2])))
    assert sorted(windows_of(reader.take(2))) == pairs(2)


def test_the_seed_decides_the_order_of_a_read_once_table():
    def order():
        return windows_of(
            reader_of(ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4] * 3))).take(11)
        )

    assert order() == order() != pairs(11)


def test_a_reader_that_has_paused_drops_what_expired_and_fetches_anew():
    reader = expiring_reader(seconds=0.0)
    assert windows_of(reader.take(1)) == [(0, 1)]
    assert windows_of(reader.take(1)) == [(3, 4)]


def test_a_batch_that_takes_longer_to_fill_than_its_windows_last_is_filled_all_the_same():
    assert windows_of(expiring_reader(seconds=0.0).take(7)) == pairs(7)


def test_the_lock_is_free_during_a_fetch():
    sampler = ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4]))
    reader = reader_of(sampler)
    was_locked = []
    sampler.during_fetch = lambda: was_locked.append(reader._lock.locked())
    reader.take(1)
    assert was_locked == [False]


def test_threads_get_each_window_once_and_never_fetch_at_the_same_time():
    sampler = ScriptedSampler(numbered_blocks(BLOCK_FORMAT, [4] * 50))
    reader = reader_of(sampler)
    fetching = []

    def take_a_while_alone():
        fetching.append(True)
        time.sleep(0.001)  # This lets the other threads run.
        assert len(fetching) == 1
        fetching.pop()

    def read_until_empty(batch_size):
        windows = []
        while (batch := reader.take(batch_size, accept_fewer=True)) is not None:
            assert len(batch["number"]) <= batch_size
            windows += windows_of(batch)
        return windows

    sampler.during_fetch = take_a_while_alone
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        shares = list(threads.map(read_until_empty, [1, 3, 5, 11]))

    assert sorted(window for share in shares for window in share) == pairs(199)
