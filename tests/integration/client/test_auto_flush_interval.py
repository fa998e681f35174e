"""`flush_interval="auto"`, against a live server."""

import time

from sluice import BlockObserver, ReplayServer
from tests.support import processes, steps
from tests.support.processes import until


def test_auto_batches_fast_calls_and_stores_the_same_steps():
    calls = steps.episodes([999] * 5)
    with ReplayServer({"replay": {"read_once": True}}) as server:
        with BlockObserver(server, flush_interval="auto") as observer:
            for call in calls[:-2]:
                observer(call)
            for call in calls[-2:]:
                time.sleep(0.3)
                observer(call)
            until(lambda: processes.states(server.address)[0].total_steps == 4995, "the last flush")
        (writer,) = processes.states(server.address)[0].writers.values()
        assert 3 <= writer.sequence_number < 500 and len(steps.all_windows(server)) == 4995
