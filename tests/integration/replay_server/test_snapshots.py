import pytest
import reverb

from sluice import FlushingObserver, ReplayServer, SluiceError
from tests.support import processes, steps
from tests.support.servers import server_in_this_process


def serve(run_dir, name="t", interval=300, start=server_in_this_process, **table):
    tables = {name: {"max_size": 100, "sampler": "fifo", "max_times_sampled": 1, **table}}
    replay = {"tables": tables, "snapshot_interval_seconds": interval}
    return start({"replay": replay}, run_dir=run_dir)


def add(server, count, first=0):
    with FlushingObserver(server.address, "t", 2) as observer:
        for call in steps.episodes([count], first):
            observer(call)


def firsts(server):
    return [item[1][2][0] for item in steps.take_items(server.address, "t")]


def test_a_normal_finish_keeps_every_item_and_logs_the_size(run_dir, caplog):
    with serve(run_dir, start=ReplayServer) as server:
        add(server, 10)
    assert "Saved snapshot: 10 items, 20 steps, " in caplog.text
    serve(run_dir).close()
    with serve(run_dir) as server:
        assert firsts(server) == list(range(10))
    assert len(processes.report("inspect", f"--run_dir={run_dir}")["snapshots"]) == 2


def test_the_configs_settings_win_over_the_saved_ones(run_dir):
    with serve(run_dir) as server:
        add(server, 10)
    with serve(run_dir, max_size=4, sampler="lifo", rate_limiter={"type": "queue"}) as server:
        assert reverb.Client(server.address).server_info(10)["t"].max_size == 4
        assert firsts(server) == [9, 8, 7, 6]
        add(server, 4, first=50)
        assert firsts(server) == [53, 52, 51, 50]


def test_a_start_with_a_smaller_table_changes_no_snapshot(run_dir, caplog):
    with serve(run_dir) as server:
        add(server, 10)
    before = processes.fingerprint(run_dir / "replay/snapshots")
    serve(run_dir, max_size=4).close()
    assert "no room for the oldest 6 saved items" in caplog.text
    assert processes.fingerprint(run_dir / "replay/snapshots") == before


@pytest.mark.parametrize(("written", "kept"), [(0, [0, 1, 2, 3, 4, 5]), (2, [50, 51])])
def test_items_that_a_smaller_table_does_not_serve_stay_until_it_is_written_to(
    run_dir, caplog, written, kept
):
    with serve(run_dir) as server:
        add(server, 5)
        add(server, 5, first=5)
    with serve(run_dir, max_size=4, interval=0.05) as server:
        assert firsts(server) == [6, 7, 8, 9]
        if written:
            add(server, written, first=50)
        processes.until(lambda: "snapshots/000003" in caplog.text, "the first snapshot's pruning")
    with serve(run_dir) as server:
        assert firsts(server) == kept


@pytest.mark.parametrize("file", ["chunks.tfrecord", "items.tfrecord", "manifest.json"])
@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_a_damaged_snapshot_is_kept_and_the_one_before_is_loaded(run_dir, caplog, file, damage):
    for first in (0, 50):
        with serve(run_dir) as server:
            add(server, 3, first)
    path = run_dir / "replay/snapshots/000001" / file
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-2])
    before = sorted(processes.fingerprint(path.parent).values())
    with serve(run_dir) as server:
        assert firsts(server) == [0, 1, 2]
    assert "A snapshot is damaged" in caplog.text
    assert sorted(processes.fingerprint(run_dir / "replay/snapshots/damaged").values()) == before


def test_snapshots_are_taken_while_the_server_runs(run_dir, caplog):
    with serve(run_dir, interval=0.2) as server:
        add(server, 3)
        processes.until(lambda: "Saved snapshot: 3 items" in caplog.text, "a snapshot")


def test_dropping_a_table_that_has_saved_items_is_refused(run_dir):
    with serve(run_dir) as server:
        add(server, 3)
    with pytest.raises(SluiceError, match=r"replay\.tables\.t is gone"):
        serve(run_dir, name="other", start=ReplayServer)
