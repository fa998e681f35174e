"""A server that restores its journal gives no step out twice from `normalization_table`."""

import shutil

import pytest

from sluice import BlockObserver, ReplayServer
from tests.support import processes, steps


def serve(run_dir, **replay):
    defaults = {"capacity_steps": 1600, "feed_normalization_table": True, "block_length": 16}
    return ReplayServer({"replay": defaults | replay}, run_dir=run_dir)


def read(server):
    return steps.all_windows(server, table="normalization_table")


def held(server):
    return processes.states(server.address)[0].table_steps


def windows(first, end):
    return [(n, n + 1) for n in range(first, end)]


@pytest.mark.parametrize("replay", [{}, {"block_length": 7, "prioritized": True}])
def test_after_a_stop_it_has_exactly_the_steps_that_were_not_read(run_dir, replay):
    calls = steps.episodes([100])
    with serve(run_dir) as server, BlockObserver(server) as observer:
        for call in calls[:41]:  # Restored blocks do not end here, so one is partly read.
            observer(call)
        observer.flush()
        assert read(server) == windows(0, 40)
        for call in calls[41:]:
            observer(call)
    serve(run_dir, capacity_steps=20).close()  # A start alone changes nothing.
    with serve(run_dir, **replay) as server:
        assert read(server) == windows(40, 100)
    with serve(run_dir) as server:
        assert held(server) == {"training_table": 100, "normalization_table": 0}
        steps.write(server, steps.episodes([5], first_number=200))
        assert read(server) == windows(200, 205)


@pytest.mark.parametrize("fault", ["crash", "damage"])
def test_when_the_reads_are_not_known_it_starts_empty(run_dir, tmp_path, caplog, fault):
    copy = tmp_path / "copy"
    with serve(run_dir) as server:
        steps.write(server, steps.episodes([50]))
    with serve(run_dir) as server:
        assert read(server) == windows(0, 50)
        shutil.copytree(run_dir, copy)  # What a server that was killed now would leave.
    if fault == "damage":
        (copy / "replay/normalization.json").write_text("{")
    with serve(copy) as server:
        assert held(server) == {"training_table": 50, "normalization_table": 0}
        steps.write(server, steps.episodes([5], first_number=200))
    assert "That table starts empty" in caplog.text
    with serve(copy) as server:
        assert read(server) == windows(200, 205)
