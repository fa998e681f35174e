"""What `sluice import-replay` refuses before it starts a server."""

import numpy as np
import pytest

from sluice_client.errors import ConfigError
from tests.support.datasets import (
    SAVED_RUN,
    by_hand,
    export,
    import_into,
    sampled,
    save_npz,
)
from tests.support.processes import (
    tiny,
)


def changed(name, index, value, count=6):
    array = by_hand(count)[name].astype(float)
    array[index] = value
    return by_hand(count, **{name: array})


@pytest.mark.parametrize(
    ("arrays", "problem"),
    [
        (by_hand(observations=np.zeros((6, 3))), r"observations has shape \(3,\).* has \(4,\)"),
        (by_hand(observations=np.zeros((7, 4))), "observations has 7 entries, but rewards has 6"),
        (by_hand(actions=None), "no array named actions"),
        (by_hand(rewards=np.array([{}] * 6)), "rewards holds pickled objects"),
        (by_hand(rewards=np.array(["1"] * 6)), "rewards holds <U1"),
        (by_hand(sluice_version=np.array(2)), "has format 2"),
        (by_hand(0), "no whole step"),
        (changed("actions", 4, 1.5), r"actions\[4\] holds 1.5, outside"),
        (changed("next_observations", 1, 1e300), r"next_observations\[1\] holds 1e\+300"),
        (changed("terminals", 3, 0.5), r"terminals\[3\] holds 0.5"),
        (changed("rewards", -1, np.nan, count=200_000), r"rewards\[199999\] holds nan"),
    ],
)
def test_a_bad_array_is_named_before_anything_is_written(tmp_path, run_dir, arrays, problem):
    with pytest.raises(ConfigError, match=problem):
        import_into(save_npz(tmp_path, arrays), run_dir)
    assert not run_dir.exists()


def test_what_cannot_be_imported_is_refused(tmp_path, run_dir, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    path = save_npz(tmp_path, by_hand())
    (tmp_path / "torn.npz").write_bytes(path.read_bytes()[:-30])
    export(SAVED_RUN, tmp_path / "torn")
    (tmp_path / "torn/data/main_data.hdf5").write_bytes(b"\x89HDF")
    np.savez(tmp_path / "gears.npz", obs=[1, 2], actions=[0, 0], rewards=[0, 0], dones=[0, 1])
    for dataset, config, problem in [
        (path, tiny("ppo"), "reads each step once .*type is ppo.*such as sac or dqn"),
        (path, tiny("sac", replay__save=False), "replay.save is false"),
        (tmp_path / "gears.npz", sampled("discrete", "scalar"), r"obs\[1\] holds 2, outside"),
        (tmp_path / "torn.npz", None, "Cannot read .*torn.npz"),
        (tmp_path / "torn", None, "is damaged or incomplete"),
        (SAVED_RUN, None, "not a Minari dataset"),
        ("D4RL/door/human-v2", None, "downloads nothing"),
    ]:
        with pytest.raises(ConfigError, match=problem):
            import_into(dataset, run_dir, config)
    assert not run_dir.exists() and not (tmp_path / "root").exists()
