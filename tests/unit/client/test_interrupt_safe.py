import concurrent.futures
import itertools

import pytest

from sluice_client.errors import SluiceError
from sluice_client.writing.interrupt_safe import RepairingLock
from tests.support.interrupts import interrupted


def test_no_interrupt_leaves_the_lock_held():
    lock = RepairingLock(repair=lambda: None)
    with concurrent.futures.ThreadPoolExecutor(1) as other_thread:
        for line in itertools.count():
            if not interrupted(lambda: lock.run(int), line):
                break
            assert other_thread.submit(lock.run, int, "7").result(timeout=30) == 7


def test_only_a_change_that_was_cut_short_is_repaired():
    events = []
    lock = RepairingLock(repair=lambda: events.append("repair"))
    lock.run(events.append, 1)
    with pytest.raises(ValueError):
        lock.run(int, "x")
    lock.run(events.append, 2)
    lock.run(events.append, 3)
    assert events == [1, "repair", 2, 3]


def test_a_change_from_inside_another_is_refused_and_does_not_hang():
    lock = RepairingLock(repair=lambda: None)
    with pytest.raises(SluiceError, match="signal handler"):
        lock.run(lock.run, int)
    assert lock.run(int, "7") == 7
