"""Reading .npz files that users wrote, in batches of any size."""

import numpy as np
import pytest

from sluice.datasets.columns import Column
from sluice.datasets.numpy_format import Reader, reader
from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field
from tests.support.datasets import by_hand, outline, save_npz

OTHER_COLUMNS = [
    Column(Field(("reward",), "float32")),
    Column(Field(("terminated",), "bool")),
    Column(Field(("truncated",), "bool")),
]


def read(folder, arrays):
    columns = [Column(Field(("observation",), "float32", (4,))), *OTHER_COLUMNS]
    batches = list(Reader(save_npz(folder, arrays), columns))
    steps = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return steps | {"start_missing": np.zeros(len(steps["rewards"]), bool)}


@pytest.mark.parametrize("batch_bytes", [8, 80, 1 << 20])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "0>1 1>2 2>3T 4>5 5>6 6>7L"),
        ({"timeouts": None}, "0>1 1>2 2>3T 4>5 5>6 6>7LU"),
        ({"terminals": None, "dones": [0, 0, 1, 0, 0, 1]}, "0>1 1>2 2>3T 4>5 5>6 6>7L"),
        ({"terminals": [0, 0, 1, 0, 0, 1]}, "0>1 1>2 2>3T 4>5 5>6 6>7TL"),
        ({"unfinished": [1, 0, 1, 0, 0, 0]}, "0>1LU 1>2 2>3T 4>5 5>6 6>7L"),
        ({"next_observations": None}, "0>1 1>2 2>2T 4>5 5>6L"),
        ({"next_observations": None, "timeouts": None}, "0>1 1>2 2>2T 4>5 5>6LU"),
        ({"next_observations": None, "timeouts": [0, 0, 0, 1, 0, 1]}, "0>1 1>2 2>2T 5>6L"),
    ],
)
def test_every_episode_gets_an_end_and_every_step_a_next_observation(
    tmp_path, monkeypatch, batch_bytes, changes, expected
):
    monkeypatch.setattr(reader, "BATCH_BYTES", batch_bytes)
    assert outline(read(tmp_path, by_hand(**changes))) == expected


def test_steps_and_arrays_that_are_left_out_are_logged(tmp_path, caplog):
    read(tmp_path, by_hand(12, next_observations=None))
    assert "is left out: 2 in all" in caplog.text
    assert "Replay has no place for actions." in caplog.text


def test_a_next_observation_with_only_some_of_its_parts_is_refused(tmp_path):
    parts = [Column(Field(("observation", key), "float32")) for key in "ab"]
    arrays = {name: [0] for name in ("obs/a", "obs/b", "next_obs/a", "rewards", "dones")}
    with pytest.raises(ConfigError, match="no array named next_observations/b"):
        Reader(save_npz(tmp_path, arrays), parts + OTHER_COLUMNS)
