"""Buffers with `storage: disk` on real servers: restarts, changes of settings, and damage."""

import contextlib
import json
import shutil

import numpy as np
import pytest

from sluice import inspection
from sluice.datasets import journal
from sluice_client import Buffer, Reader, Writer
from sluice_client.errors import ConfigError
from sluice_core.runs import storage
from tests.support.client_rows import length, read, sampled, write
from tests.support.server_command import Server, until
from tests.support.servers import server_in_this_process

DISK = {"storage": "disk", "capacity_steps": 4000, "sequence_length": 4}


def serving(run_dir, **changes):
    config = {"replay": {"buffers": {"rows": DISK | changes}}}
    return server_in_this_process(config, run_dir=run_dir)


def folder_of(run_dir):
    return run_dir / "replay" / "buffers" / "rows" / "journal"


def block_files(run_dir):
    return sorted(folder_of(run_dir).glob("*.blocks"))


def write_in_parts(writer, numbers, **options):
    """Writes many messages, so that the server archives some and not others."""
    for part in np.array_split(np.asarray(numbers), 30):
        writer.extend({"n": part}, **options)
        writer.flush()


def fill(run_dir, count=3000, **changes):
    with serving(run_dir, **changes) as server, Writer(server.address, buffer="rows") as writer:
        write_in_parts(writer, range(count))


def every_sequence(address, sequence_length=4):
    """The different sequences that so many draws give that none is likely to be missed."""
    options = {"batch_size": 80_000, "sequence_length": sequence_length}
    with Reader(address, buffer="rows", **options) as reader:
        return set(map(tuple, read(reader)))


def sequences_in(numbers, sequence_length=4):
    starts = numbers[: len(numbers) - sequence_length + 1]
    return {tuple(range(start, start + sequence_length)) for start in starts}


def exported(run_dir):
    messages = journal.read_messages(folder_of(run_dir))
    return [number for saved in messages for number in saved.columns["data/n"].ravel().tolist()]


def flip_a_byte(path, share=0.5):
    data = bytearray(path.read_bytes())
    data[int(share * len(data))] ^= 0xFF
    path.write_bytes(data)


def test_every_sequence_outlasts_kills_also_those_that_span_one(run_dir):
    with Server(run_dir, rows=DISK) as server, Writer(server.address, buffer="rows") as writer:
        for first in (0, 1100, 2200):
            write_in_parts(writer, range(first, first + 1100))
            server.kill()
            server.start()
        write_in_parts(writer, range(3300, 3400))
        assert len(block_files(run_dir)) > 3
        assert length(server.address, "rows") == 3400
        assert every_sequence(server.address) == sequences_in(range(3400))
    assert exported(run_dir) == list(range(3400))


def test_each_environment_goes_on_from_its_own_archived_rows(run_dir):
    numbers = np.arange(3000).reshape(3, 1000).T
    with (
        Server(run_dir, rows=DISK) as server,
        Writer(server.address, buffer="rows", envs=3) as writer,
    ):
        writer.extend({"n": numbers[:900]})
        writer.flush()
        server.kill()
        server.start()
        assert inspection.inspect_run(run_dir)["buffers"]["rows"]["steps"] == 2700
        writer.extend({"n": numbers[900:]})
        writer.flush()
        expected = set().union(*(sequences_in(column.tolist()) for column in numbers.T))
        assert every_sequence(server.address) == expected
        with Reader(server.address, buffer="rows", batch_size=1000) as reader:
            batch = reader.sample()
        env, call = np.divmod(batch.data["n"], 1000)
        assert (batch.age == 2999 - (3 * call + env)).all()


def test_a_start_reads_no_archived_block(run_dir):
    fill(run_dir)
    for path in block_files(run_dir):
        path.write_bytes(b"")
    with serving(run_dir) as server:
        assert length(server.address, "rows") == 3000


@pytest.mark.parametrize("prioritized", [False, True])
def test_the_oldest_rows_leave_the_buffer_and_the_disk(run_dir, prioritized):
    with serving(run_dir, prioritized=prioritized) as server:
        with Writer(server.address, buffer="rows") as writer:
            for first in range(0, 12_000, 3000):
                write_in_parts(writer, range(first, first + 3000))
        held = length(server.address, "rows")
        assert 4000 <= held < 4000 + 64
        assert sampled(server.address, "rows", 100_000) == set(range(12_000 - held, 12_000))
    saved = exported(run_dir)
    assert saved == list(range(12_000 - len(saved), 12_000))
    assert 4000 <= len(saved) <= 4500
    with serving(run_dir, prioritized=prioritized) as server:
        assert 4000 <= length(server.address, "rows") < 4000 + 64


def test_a_buffer_changes_its_storage_and_its_sequences_at_any_start(run_dir):
    settings = [("memory", 4), ("disk", 4), ("disk", 9), ("memory", 2), ("disk", 4)]
    count = 0
    for kind, sequence_length in settings:
        with serving(run_dir, storage=kind, sequence_length=sequence_length) as server:
            write(server.address, "rows", range(count, count + 700))
            count += 700
            assert length(server.address, "rows") == count
            runs = [range(first, first + 700) for first in range(0, count, 700)]
            expected = set().union(*(sequences_in(run, sequence_length) for run in runs))
            assert every_sequence(server.address, sequence_length) == expected
        assert sorted(exported(run_dir)) == list(range(count))
    assert inspection.inspect_run(run_dir)["buffers"]["rows"]["steps"] == count


def test_a_buffer_that_has_moved_to_memory_outgrows_its_archive(run_dir):
    fill(run_dir)
    with serving(run_dir, storage="memory") as server:
        write(server.address, "rows", range(3000, 8000))
    assert {path.suffix for path in folder_of(run_dir).iterdir()} == {".segment", ".json"}
    assert exported(run_dir) == list(range(3000, 8000))


def test_a_start_with_a_small_capacity_removes_nothing(run_dir, caplog):
    fill(run_dir)
    for sequence_length in (4, 5):
        with serving(run_dir, capacity_steps=200, sequence_length=sequence_length) as server:
            assert min(sampled(server.address, "rows")) > 2700
    assert "Nothing has been removed yet" in caplog.text
    with serving(run_dir) as server:
        assert every_sequence(server.address) == sequences_in(range(3000))


def test_cleared_rows_are_gone_from_the_disk(run_dir):
    fill(run_dir)
    with serving(run_dir) as server, Buffer(server.address, name="rows") as buffer:
        sampled(server.address, "rows")
        buffer.clear()
        assert not block_files(run_dir)
        write(server.address, "rows", range(5000, 5500))
        assert sampled(server.address, "rows", 20_000) == set(range(5000, 5500))
    assert exported(run_dir) == list(range(5000, 5500))


def test_given_and_updated_priorities_outlast_a_restart(run_dir):
    settings = {"prioritized": True, "priority_exponent": 1}
    priorities = 1.0 + np.arange(3000) % 7
    with serving(run_dir, **settings) as server, Writer(server.address, buffer="rows") as writer:
        for numbers in np.arange(3000).reshape(30, 100):
            given = priorities[numbers] if numbers[0] % 200 == 0 else None
            writer.extend({"n": numbers}, priority=given)
            writer.flush()
            priorities[numbers] = 7 if given is None else given

    def assert_weights_and_update(address, sequence_length):
        options = {"batch_size": 5000, "sequence_length": sequence_length}
        with Reader(address, buffer="rows", **options) as reader:
            batch = reader.sample()
            numbers = batch.data["n"][:, 0]
            products = batch.weight * priorities[numbers]
            assert products == pytest.approx(products.mean(), rel=0.02)
            priorities[numbers[:500]] = 3.5
            reader.update_priorities(batch.key[:500], np.full(500, 3.5))

    for sequence_length in (4, 4, 6):
        with serving(run_dir, sequence_length=sequence_length, **settings) as server:
            assert_weights_and_update(server.address, sequence_length)


def test_a_damaged_block_is_named_when_it_is_drawn_and_costs_only_its_rows(run_dir, caplog):
    fill(run_dir)
    damaged = block_files(run_dir)[1]
    flip_a_byte(damaged)
    with serving(run_dir) as server:
        missing = sorted(set(range(3000)) - sampled(server.address, "rows", 80_000))
        assert 0 < len(missing) <= 64 and missing[-1] - missing[0] == len(missing) - 1
        assert caplog.text.count(f"{damaged} is damaged at byte") == 1
        assert f"a block with {len(missing)} steps is lost" in caplog.text
        until(lambda: length(server.address, "rows") == 3000 - len(missing), "the count")
    (problem,) = inspection.inspect_run(run_dir)["problems"]
    assert str(damaged) in problem and f"{len(missing)} steps are lost" in problem
    assert exported(run_dir) == sorted(set(range(3000)) - set(missing))
    serving(run_dir, sequence_length=5).close()  # It rewrites the archive.
    report = inspection.inspect_run(run_dir)
    assert report["ok"] and damaged.name in report["set_aside"][0]


@pytest.mark.parametrize(
    "pattern", ["00000001.index", "*.index", "index.json", "index*.json", "index-spare.json"]
)
@pytest.mark.parametrize("is_deleted", [False, True])
def test_no_row_is_lost_with_an_index(filled, run_dir, pattern, is_deleted):
    shutil.copytree(filled, run_dir)
    for path in folder_of(run_dir).glob(pattern):
        path.unlink() if is_deleted else flip_a_byte(path)
    is_optional = is_deleted and pattern == "index-spare.json"
    assert inspection.inspect_run(run_dir)["ok"] == is_optional
    assert exported(run_dir) == list(range(3000))
    with serving(run_dir) as server:
        assert length(server.address, "rows") == 3000
    assert inspection.inspect_run(run_dir)["problems"] == []
    assert exported(run_dir) == list(range(3000))


def test_a_damaged_spare_index_is_named_and_kept(filled, run_dir, caplog):
    shutil.copytree(filled, run_dir)
    spare = folder_of(run_dir) / "index-spare.json"
    flip_a_byte(spare)
    damaged = spare.read_bytes()
    with serving(run_dir):
        assert f"{spare} does not match its checksum" in caplog.text
    assert [path.read_bytes() for path in folder_of(run_dir).glob("damaged/*")] == [damaged]


@pytest.mark.parametrize("earlier_storage", ["memory", "disk"])
def test_blocks_that_do_not_count_yet_are_not_doubled_when_the_index_is_lost(
    run_dir, earlier_storage
):
    numbers = np.arange(900).reshape(300, 3)  # Enough to end a file, and too few to archive it.
    blocks = {"capacity_steps": 4000, "sequence_length": 20}
    with (
        Server(run_dir, rows=DISK | blocks | {"storage": earlier_storage}) as server,
        Writer(server.address, buffer="rows", envs=3) as writer,
    ):
        writer.extend({"n": numbers})
        writer.flush()
        server.kill()
        server.start(f"--set=replay.buffers={json.dumps({'rows': DISK | blocks})}")
        server.kill()
        has_indexed_blocks = any(folder_of(run_dir).glob("*.index"))
        archived_steps = inspection.inspect_run(run_dir)["buffers"]["rows"]["archived_steps"]
        (folder_of(run_dir) / "index.json").write_bytes(b"")
        server.start()
        assert has_indexed_blocks and not archived_steps
        assert length(server.address, "rows") == 900


@pytest.mark.parametrize("envs", [1, 16, 64])
def test_the_disk_holds_no_more_than_the_estimate_however_many_environments_write(run_dir, envs):
    rng = np.random.default_rng(0)
    peak_bytes = 0
    with serving(run_dir) as server, Writer(server.address, buffer="rows", envs=envs) as writer:
        for _ in range(40):
            writer.extend({"noise": rng.integers(0, 256, (256 // envs, envs, 2000), np.uint8)})
            writer.flush()
            with contextlib.suppress(FileNotFoundError):  # The server has just evicted a file.
                peak_bytes = max(peak_bytes, storage.folder_bytes(folder_of(run_dir)))
    assert 1 < peak_bytes / (4000 * 2000) < 1.25 * 1.75


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("filled")
    fill(run_dir)
    return run_dir


def test_a_capacity_that_the_disk_cannot_hold_is_refused_with_the_estimate(run_dir):
    frames = {"frame": np.zeros((1, 1000, 1000), np.uint8)}
    huge = DISK | {"capacity_steps": 10**9}
    config = {"replay": {"buffers": {"rows": huge}, "check_memory": False}}
    with (
        server_in_this_process(config, run_dir=run_dir) as server,
        pytest.raises(ValueError, match=r"rows.capacity_steps needs .* GB of disk.*check_disk"),
        Writer(server.address, buffer="rows") as writer,
    ):
        writer.extend(frames)
    config["replay"]["check_disk"] = False
    with server_in_this_process(config, run_dir=run_dir) as server:
        with Writer(server.address, buffer="rows") as writer:
            writer.extend(frames)
        assert length(server.address, "rows") == 1


def test_a_server_without_a_folder_refuses_a_buffer_on_disk():
    with pytest.raises(ConfigError, match=r"replay.buffers.rows.storage is disk.*--run_dir"):
        serving(run_dir=None)


def test_a_server_that_is_started_again_without_a_config_keeps_its_storage(run_dir):
    with Server(run_dir, rows=DISK) as server:
        server.stop()
        server.start()
        write(server.address, "rows", range(3000))
    assert json.loads((folder_of(run_dir) / "index.json").read_text())["archive_files"][1] > 0
