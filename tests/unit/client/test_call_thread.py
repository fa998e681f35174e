import concurrent.futures
import os
import signal
import threading

import pytest

from sluice_client.reading.call_thread import CallThread


@pytest.fixture
def interrupt():
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, previous)


def test_only_the_main_threads_calls_are_moved():
    with CallThread() as call_thread, concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert call_thread.run(threading.get_ident) != threading.get_ident()
        other_thread = pool.submit(threading.get_ident).result()
        assert pool.submit(call_thread.run, threading.get_ident).result() == other_thread


def test_an_error_reaches_the_caller_and_later_calls_work_even_after_close():
    with CallThread() as call_thread, pytest.raises(ZeroDivisionError):
        call_thread.run(lambda: 1 / 0)
    assert call_thread.run(lambda: 7) == 7


def test_an_interrupted_call_ends_before_the_next_begins(interrupt):
    events = []
    was_caught = threading.Event()

    def slow_call():
        interrupt()
        was_caught.wait(30)
        events.append("first")

    with CallThread() as call_thread:
        with pytest.raises(KeyboardInterrupt):
            call_thread.run(slow_call)
        was_caught.set()
        call_thread.run(lambda: events.append("second"))
    assert events == ["first", "second"]
