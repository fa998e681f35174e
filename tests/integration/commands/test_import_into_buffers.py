"""`sluice import-replay --buffer`, with a `Writer`'s rows and with an environment's steps."""

import collections
import threading

import gymnasium
import numpy as np
import pytest

from sluice import ReplayServer
from sluice.commands import export_replay, import_replay
from sluice_client import Reader, Writer
from sluice_client.adapters.gymnasium import Recorder, TransitionReader
from sluice_client.errors import ConfigError, Interrupted
from sluice_client.nests.structure import flatten
from tests.support.client_rows import length
from tests.support.datasets import by_hand, import_into, run_command, save_npz
from tests.support.processes import config_flag, tiny
from tests.support.server_command import Server
from tests.support.servers import server_in_this_process

BUFFERS = {
    "online": {"sequence_length": 2},
    "demos": {"sequence_length": 2},
    "small": {"capacity_steps": 100},
    "queue": {"queue": True},
    "once": {"read_once": True},
    "ratio": {"samples_per_insert": 1},
}
CONFIG = {"replay": {"buffers": BUFFERS}}
Pose = collections.namedtuple("Pose", "x y")
NUMBERS = np.arange(60).reshape(30, 2)
ROWS = {
    "last": NUMBERS.astype(np.uint64) + np.uint64(1 << 63),
    "pair": (np.arange(180, dtype=np.float16).reshape(30, 2, 3), [np.zeros((30, 2, 0))]),
    "a/b%": {7: np.resize([np.nan, -0.0, np.inf], (30, 2)), "none": None},
    "pose": Pose(NUMBERS % 2 == 0, NUMBERS.astype(np.int8)),
}


@pytest.fixture
def server(run_dir):
    with server_in_this_process(CONFIG, run_dir=run_dir) as started:
        yield started


def fill(server, dataset, buffer="demos", *more):
    flags = f"--dataset={dataset}", f"--server_address={server.address}", f"--buffer={buffer}"
    return run_command(import_replay, *flags, *more)


def export(run_dir, output, buffer="demos"):
    run_command(export_replay, f"--run_dir={run_dir}", f"--output={output}", f"--buffer={buffer}")
    return dict(np.load(output))


def exactly(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


def numbered_rows(count, **more):
    return {"data/n": np.arange(count), "last": np.zeros(count, bool)} | more


def test_a_writers_rows_make_an_exact_round_trip_with_their_containers(server, run_dir, tmp_path):
    for _ in range(2):
        with Writer(server.address, buffer="online", envs=2, flush_interval=4) as writer:
            writer.extend(ROWS, NUMBERS % 7 == 0)
    exported = export(run_dir, tmp_path / "rows.npz", "online")
    assert fill(server, tmp_path / "rows.npz") == "Imported 120 rows. 18 end an episode.\n"
    assert exactly(export(run_dir, tmp_path / "back.npz")) == exactly(exported)
    with Reader(server.address, buffer="demos", batch_size=1) as reader:
        assert flatten(reader.sample().data)[0] == flatten(ROWS)[0]

    assert "imported before" in fill(server, tmp_path / "rows.npz")
    assert length(server.address, "demos") == 120
    fill(server, tmp_path / "rows.npz", "demos", "--again")
    assert length(server.address, "demos") == 240


def test_no_sequence_spans_two_streams_or_missing_rows(server, run_dir, tmp_path):
    marks = {"stream": [0, 0, 0, 0, 1, 1], "row_number": [5, 6, 8, 9, 10, 11]}
    fill(server, save_npz(tmp_path, numbered_rows(6, **marks)))
    with Reader(server.address, buffer="demos", batch_size=500, sequence_length=2) as reader:
        assert set(map(tuple, reader.sample().data["n"].tolist())) == {(0, 1), (2, 3), (4, 5)}
    back = export(run_dir, tmp_path / "back.npz")
    assert {name: back[name].tolist() for name in marks} == marks


def test_a_server_without_a_config_starts_with_the_buffer_that_was_filled(run_dir, tmp_path):
    path = save_npz(tmp_path, {"data": np.arange(5, dtype=">f4"), "last": [0, 0, 1, 0, 1]})
    flags = f"--dataset={path}", f"--run_dir={run_dir}", "--buffer=demos"
    with pytest.raises(ConfigError, match=r"no buffer 'demos'.*--set replay.buffers"):
        run_command(import_replay, *flags)
    assert not run_dir.exists()
    run_command(import_replay, *flags, "--set=replay.buffers.demos={}")
    assert "imported before" in run_command(import_replay, *flags)
    with Server(run_dir) as server, Reader(server.address, buffer="demos", batch_size=500) as rows:
        batch = rows.sample()
    assert batch.data.dtype == np.float32
    assert (set(batch.data), set(batch.data[batch.last])) == ({0, 1, 2, 3, 4}, {2, 4})


def test_an_interrupted_import_of_several_streams_carries_on(server, run_dir, tmp_path):
    place = np.arange(80_000)
    arrays = numbered_rows(80_000, stream=place // 20_000, row_number=place % 20_000)
    path = save_npz(tmp_path, arrays)

    class OnceTheSecondStreamHasBegun(threading.Event):
        def is_set(self):
            return length(server.address, "demos") > 20_000

    flags = f"--dataset={path}", f"--server_address={server.address}", "--buffer=demos"
    with pytest.raises(Interrupted):
        run_command(import_replay, *flags, stop=OnceTheSecondStreamHasBegun())
    assert "Imported the remaining" in fill(server, path)
    back = export(run_dir, tmp_path / "back.npz")
    assert exactly({name: back[name] for name in arrays}) == exactly(arrays)


@pytest.mark.parametrize("output", ["steps.npz", "steps-v0"])
def test_recorded_steps_make_a_round_trip_and_mix_with_new_ones(server, run_dir, tmp_path, output):
    with Recorder(gymnasium.make("CartPole-v1"), server.address, buffer="online") as env:
        for seed in range(3):
            env.reset(seed=seed)
            while not env.step(0)[2]:
                pass
    dataset = tmp_path / output
    run_command(export_replay, f"--run_dir={run_dir}", f"--output={dataset}", "--buffer=online")
    with pytest.raises(ConfigError, match=r"--set env.id"):
        fill(server, dataset)
    assert "in 3 episodes" in fill(server, dataset, "demos", "--set=env.id=CartPole-v1")
    recorded = export(run_dir, tmp_path / "recorded.npz", "online")
    assert exactly(export(run_dir, tmp_path / "back.npz")) == exactly(recorded)
    shares = {"online": 0.5, "demos": 0.5}
    with TransitionReader(server.address, buffer=shares, batch_size=1000, n_step=2) as reader:
        new, imported = np.split(reader.sample().data["observation"], 2)
    assert set(map(bytes, new)) == set(map(bytes, imported))


def test_a_named_buffer_of_an_on_policy_run_takes_steps(run_dir, tmp_path):
    config = tiny("ppo", replay__buffers={"demos": {}})
    import_into(save_npz(tmp_path, by_hand()), run_dir, config, "--buffer=demos")
    with ReplayServer(config, run_dir=run_dir) as server:
        assert (length(server.address, "demos"), length(server.address, "training_table")) == (6, 0)


def test_an_agents_table_refuses_a_writers_rows(run_dir, tmp_path):
    path = save_npz(tmp_path, numbered_rows(3))
    with pytest.raises(ConfigError, match=r"it has a Writer's rows.*another --buffer"):
        import_into(path, run_dir)
    assert not run_dir.exists()


def test_the_warning_of_eviction_names_the_buffers_own_capacity(server, tmp_path, caplog):
    fill(server, save_npz(tmp_path, numbered_rows(500)), "small")
    assert "500 steps and replay.buffers.small.capacity_steps is 100" in caplog.text


def test_a_buffer_that_cannot_take_the_rows_is_refused(server, tmp_path):
    with Writer(server.address, buffer="online") as writer:
        writer.add({"n": 0.5})
    path = save_npz(tmp_path, numbered_rows(3))
    folder_flags = f"--run_dir={tmp_path / 'new'}", config_flag(tmp_path, CONFIG)
    for buffer, problem in [
        ("queue", "Unset replay.buffers.queue.queue"),
        ("once", "Unset replay.buffers.once.read_once"),
        ("ratio", "Unset replay.buffers.ratio.samples_per_insert"),
        ("demo", "has no buffer 'demo'.*demos"),
    ]:
        with pytest.raises(ConfigError, match=problem):
            fill(server, path, buffer)
        with pytest.raises(ConfigError, match=problem):
            run_command(import_replay, f"--dataset={path}", f"--buffer={buffer}", *folder_flags)
    with pytest.raises(ConfigError, match=r"data/n is int64 .* but float64 .* in the buffer"):
        fill(server, path, "online")
    assert length(server.address, "online") == 1
    assert not (tmp_path / "new").exists()
