"""Files that other libraries wrote, and files that are damaged or claim more than they hold."""

import io
import struct
import threading
import zipfile

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy

from sluice.datasets import checking, columns
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.support.datasets import SAVED_RUN, by_hand, export, save_npz
from tests.support.processes import tiny

STEP = np.arange(60)
IS_LAST = STEP % 20 == 19


def checked(path, **changes):
    task = make_task(loader.load(tiny("sac", **changes)))
    return checking.check(checking.open_dataset(str(path), task), threading.Event())


def batches(path):
    task = make_task(loader.load(tiny("sac")))
    return checking.open_steps(path, columns.of_task(task), task.env)


def counts(path, **changes):
    dataset = checked(path, **changes)
    return dataset.steps, dataset.episodes


def sixty_steps(**more):
    observations = np.repeat(STEP[:, None], 4, axis=1)
    arrays = {"observations": observations, "actions": np.zeros((60, 2)), "rewards": STEP}
    return arrays | {"terminals": np.zeros(60)} | more


def save_hdf5(folder, arrays, name="d4rl.hdf5"):
    with h5py.File(folder / name, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, compression="gzip")
        file["metadata/algorithm"] = "SAC"
    return folder / name


@pytest.mark.parametrize("save", [save_npz, save_hdf5])
@pytest.mark.parametrize(
    "more",
    [
        {"timeouts": IS_LAST},
        {"episode_terminals": IS_LAST},
        {"episode_terminals": IS_LAST[:, None] * 1.0},
        {"episode_terminals": STEP == 19, "timeouts": STEP == 39},
        {"dones": IS_LAST},
        {"episode_starts": STEP % 20 == 0},
        {"episode_index": STEP // 20},
    ],
)
def test_no_step_leads_from_one_marked_episode_into_the_next(tmp_path, save, more):
    path = save(tmp_path, sixty_steps(**more))
    assert counts(path) == (57, 3)
    (steps,) = batches(path)
    assert steps["rewards"].tolist() == STEP[~IS_LAST].tolist()
    assert not steps["terminals"].any()


def test_a_marked_episode_that_terminated_keeps_its_last_step(tmp_path):
    path = save_npz(tmp_path, sixty_steps(episode_terminals=IS_LAST, terminals=STEP == 19))
    (steps,) = batches(path)
    assert steps["rewards"][steps["terminals"]].tolist() == [19]
    assert steps["rewards"][steps["timeouts"]].tolist() == [38, 58]


def test_a_warning_names_each_array_that_is_not_used(tmp_path, caplog):
    arrays = sixty_steps(episode_ends=[20, 40, 60], episode_terminals=IS_LAST, goals=STEP)
    checked(save_hdf5(tmp_path, arrays))
    (record,) = (record for record in caplog.records if "no place" in record.message)
    assert record.levelname == "WARNING"
    assert "for episode_ends, goals, metadata/algorithm." in record.message


def test_an_hdf5_file_gives_the_steps_of_its_npz_file_whatever_its_name(tmp_path):
    expected = checked(save_npz(tmp_path, by_hand(12)))
    assert checked(save_hdf5(tmp_path, by_hand(12), "steps.data")) == expected


def test_episodes_that_only_a_jump_of_the_observation_ends_are_counted(tmp_path):
    assert counts(save_hdf5(tmp_path, by_hand(12, timeouts=None))) == (12, 4)


def test_d4rl_episodes_without_timeouts_end_at_the_time_limit(tmp_path):
    path = save_hdf5(tmp_path, sixty_steps(terminals=STEP == 9))
    assert counts(path, env__max_episode_steps=25) == (58, 3)
    assert counts(path) == (59, 2)


def test_the_hdf5_file_of_a_minari_dataset_stands_for_the_dataset(tmp_path):
    export(SAVED_RUN, tmp_path / "steps")
    assert checked(tmp_path / "steps/data/main_data.hdf5").steps == 400


def refusal(path):
    with pytest.raises(ConfigError) as raised:
        checked(path)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(10, 9, "Deflate64"), (10, 77, "method 77"), (8, 1, "a password"), (6, 99, "version")],
)
def test_a_zip_file_that_cannot_be_unpacked_is_refused(tmp_path, offset, value, cause):
    path = save_npz(tmp_path, by_hand())
    data = bytearray(path.read_bytes())
    directory_entry = data.index(b"PK\x01\x02")
    struct.pack_into("<H", data, directory_entry + offset, value)
    path.write_bytes(data)
    assert cause in refusal(path)


@pytest.mark.parametrize("rows", [10**12, 10**30, -1, 7])
@pytest.mark.parametrize("more", [{}, {"sluice_version": np.ones(1)}])
def test_a_header_that_claims_rows_that_are_not_there_is_refused(tmp_path, rows, more):
    with zipfile.ZipFile(tmp_path / "claims.npz", "w") as archive:
        for name, array in by_hand(**more).items():
            header = npy.header_data_from_array_1_0(array) | {"shape": (rows, *array.shape[1:])}
            member = io.BytesIO()
            npy.write_array_header_1_0(member, header)
            archive.writestr(f"{name}.npy", member.getvalue() + array.tobytes())
    assert f"claims the shape ({rows}," in refusal(tmp_path / "claims.npz")


@pytest.mark.parametrize("chunks", [True, None])
def test_an_hdf5_file_that_claims_rows_that_were_never_written_is_refused(tmp_path, chunks):
    with h5py.File(tmp_path / "claims.hdf5", "w") as file:
        for name, array in by_hand().items():
            file.create_dataset(name, (10**12, *array.shape[1:]), array.dtype, chunks=chunks)
    assert "claims the shape (1000000000000, 4)" in refusal(tmp_path / "claims.hdf5")


def test_an_hdf5_file_that_is_cut_short_or_missing_is_refused(tmp_path):
    path = save_hdf5(tmp_path, by_hand())
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated file" in refusal(path)
    assert "does not exist" in refusal("missing.hdf5")


@pytest.mark.parametrize(
    "marker", [{"done": IS_LAST * 2}, {"episode_id": np.uint64(2**63) + STEP.astype("u8") // 20}]
)
def test_an_array_that_marks_ends_may_hold_any_numbers(tmp_path, marker):
    np.savez(tmp_path / "marked.npz", **sixty_steps(**marker))
    assert counts(tmp_path / "marked.npz") == (57, 3)
