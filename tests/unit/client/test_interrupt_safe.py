import concurrent.futures
import itertools
import threading

import pytest

from sluice_client.errors import SluiceError
from sluice_client.interrupt_safe import AutoResetEvent, RepairingLock
from tests.support.interrupts import interrupted


def test_setting_it_before_a_wait_ends_that_wait_only():
    wake_up = AutoResetEvent()
    wake_up.set()
    wake_up.set()
    assert [wake_up.wait(30), wake_up.wait(-1)] == [True, False]


def test_a_wait_ends_even_if_its_time_runs_out_as_it_begins():
    wake_up = AutoResetEvent()

    def wait_briefly():
        for nanoseconds in range(1, 3000):
            wake_up.set()
            wake_up.wait(0)
            wake_up.wait(nanoseconds * 1e-9)

    waiter = threading.Thread(target=wait_briefly, daemon=True)
    waiter.start()
    waiter.join(60)
    assert not waiter.is_alive()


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
