import itertools
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay_server.durability.journal import Journal
from sluice import ReplayServer, SluiceError
from tests.support import processes, steps

RECORD_HEAD_BYTES = 22


def restore(folder):
    with Journal(folder, 10**6) as journal:
        return [saved.data for saved in journal.restore()]


def write(folder, messages):
    with Journal(folder, 10**6) as journal:
        list(journal.restore())
        for data in messages:
            journal.append(data, steps=10)
        journal.sync({})
    return next(folder.glob("*.segment"))


@settings(max_examples=300)
@given(
    messages=st.lists(st.binary(max_size=30) | st.just(b"SLCJ\1\0" * 5), min_size=1, max_size=6),
    place=st.integers(0, 10**6),
    flip=st.none() | st.integers(1, 255),
)
def test_a_journal_truncated_or_altered_at_any_byte_gives_whole_messages_and_says_what_is_missing(
    tmp_path, caplog, messages, place, flip
):
    folder = tmp_path / "journal"
    shutil.rmtree(folder, ignore_errors=True)
    path = write(folder, messages)
    data = bytearray(path.read_bytes())
    at = place % len(data)
    data[at] ^= flip or 0
    damaged = bytes(data if flip else data[:at])
    path.write_bytes(damaged)
    ends = itertools.accumulate(RECORD_HEAD_BYTES + len(message) for message in messages)
    hit = next(n for n, end in enumerate(ends) if at < end)
    intact = messages[:hit] + (messages[hit + 1 :] if flip else [])
    caplog.clear()

    assert restore(folder) == intact
    lost = len(messages) - len(intact)
    assert f"{lost} messages with {10 * lost} steps are lost" in caplog.text
    assert [kept.read_bytes() for kept in (folder / "damaged").iterdir()] == [damaged]
    caplog.clear()
    assert restore(folder) == intact
    assert "damaged" not in caplog.text


def saved(run_dir, **replay):
    return ReplayServer({"replay": {"capacity_steps": 1600, **replay}}, run_dir=run_dir)


def test_a_normal_finish_keeps_every_step_and_logs_the_size(run_dir, caplog):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([500]), flush_interval=20)
    size = sum(path.stat().st_size for path in run_dir.glob("replay/journal/*.segment"))
    assert f"Saved replay: 500 steps, {size} bytes" in caplog.text
    for _ in range(2):
        with saved(run_dir) as server:
            assert steps.sampled_windows(server) == [(n, n + 1) for n in range(500)]


def test_segments_that_the_table_has_evicted_are_removed(run_dir):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([5000]), flush_interval=20)
    replay = processes.report("inspect", f"--run_dir={run_dir}")["replay"]
    assert 1600 <= replay["steps"] <= 1700 and replay["total_steps"] == 5000


def test_another_capacity_and_sequence_length_hold_with_the_newest_steps_kept(run_dir):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([499]), flush_interval=20)
    with saved(run_dir, capacity_steps=99, sequence_length=5, block_length=10) as server:
        windows = steps.sampled_windows(server, length=5, batches=3)
    assert windows == [tuple(range(end - 4, end + 1)) for end in range(400, 500)]


def test_a_start_with_a_smaller_capacity_or_none_keeps_every_step(run_dir):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([800]), flush_interval=20)
    saved(run_dir, capacity_steps=100).close()
    with ReplayServer({}, run_dir=run_dir) as server:
        state = processes.states(server.address)[0]
    assert (state.table_steps["training_table"], state.capacity_steps) == (800, 1600)


@pytest.mark.parametrize("damage", ["altered", "missing"])
def test_damage_costs_only_its_records_and_no_window_spans_the_gap(run_dir, caplog, damage):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([300]), flush_interval=20)
    path = sorted(run_dir.glob("replay/journal/*.segment"))[1]
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(b"X" + path.read_bytes()[1:])
    lost = 100 if damage == "missing" else 20
    assert not processes.report("inspect", f"--run_dir={run_dir}")["ok"]
    with saved(run_dir) as server:
        kept = [(n, n + 1) for n in range(300) if not 99 <= n < 100 + lost]
        assert steps.sampled_windows(server, batches=5) == kept
    assert re.search(rf"{path.name} .* {lost} steps are lost", caplog.text)


@pytest.mark.parametrize("name", ["journal/index.json", "run.json"])
def test_a_damaged_index_costs_no_steps(run_dir, caplog, name):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([300]))
    (run_dir / "replay" / name).write_text("{")
    with saved(run_dir) as server:
        assert processes.states(server.address)[0].table_steps["training_table"] == 300
    assert "damaged" in caplog.text


def test_a_missing_journal_is_said_plainly(run_dir, caplog):
    saved(run_dir).close()
    shutil.rmtree(run_dir / "replay/journal")
    saved(run_dir).close()
    assert "Saved replay is missing" in caplog.text


def test_with_saving_off_the_journal_is_neither_read_nor_changed(run_dir, caplog):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([30]))
    before = processes.fingerprint(run_dir)
    with saved(run_dir, save=False) as server:
        steps.write(server, steps.episodes([7]))
        assert processes.states(server.address)[0].table_steps["training_table"] == 7
    assert processes.fingerprint(run_dir) == before
    assert "is not served, because replay.save is false" in caplog.text


def test_a_journal_of_other_rows_is_refused_and_left_as_it_is(run_dir):
    with saved(run_dir) as server:
        steps.write(server, steps.episodes([30]))
    before = processes.fingerprint(run_dir)
    with pytest.raises(SluiceError, match="trajectory rows in the journal"):
        ReplayServer(processes.tiny("sac"), run_dir=run_dir)
    assert processes.fingerprint(run_dir) == before
