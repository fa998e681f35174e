"""Reading an .npz file of a `Writer`'s rows."""

import numpy as np
import pytest

from sluice.datasets.numpy_format import RowReader, holds_rows
from sluice_client.errors import ConfigError
from tests.support.datasets import by_hand, save_npz

ROWS = {"data/n": np.arange(3), "last": np.zeros(3, bool)}


def test_a_file_of_transitions_is_not_taken_for_rows(tmp_path):
    assert holds_rows(save_npz(tmp_path, ROWS))
    assert not holds_rows(save_npz(tmp_path, by_hand(3) | ROWS))
    assert not holds_rows(tmp_path)


def test_a_file_that_does_not_state_its_containers_gives_nested_dicts(tmp_path, caplog):
    more = {"data/a%2Fb/0": np.ones((3, 2), np.uint8), "data/5%": np.ones(3), "n": np.ones(3)}
    reader = RowReader(save_npz(tmp_path, ROWS | more))
    paths = [field.path for field in reader.layout.fields]
    assert paths == [("data", "5%"), ("data", "a/b", "0"), ("data", "n"), ("last",)]
    (part,) = reader
    assert (part.stream, part.first_row, part.rows["data/n"].tolist()) == (0, 0, [0, 1, 2])
    assert "so not: n." in caplog.text


def test_streams_are_numbered_from_zero_and_go_on_across_batches(tmp_path):
    arrays = {"data": np.zeros((5, 1_000_000), np.uint8), "last": np.zeros(5)}
    reader = RowReader(save_npz(tmp_path, arrays | {"stream": [4, 4, 4, 9, 9]}))
    parts = [(part.stream, part.first_row, len(part.rows)) for part in reader]
    assert parts == [(0, 0, 2), (0, 2, 1), (1, 3, 1), (1, 4, 1)]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"last": None}, "no array named last"),
        ({"last": True}, r"last has shape \(\)"),
        ({"last": [0, 2, 0]}, r"last\[1\] holds 2"),
        ({"stream": np.zeros((3, 2))}, r"stream has shape \(3, 2\)"),
        ({"stream": [0, 1, 0]}, "Entry 2 is row 2 of stream 0, but follows row 1 of stream 1"),
        ({"row_number": [0, 1, 1]}, "Entry 2 is row 1 of stream 0"),
        ({"row_number": [-1, 0, 1]}, r"row_number\[0\] holds -1"),
        ({"data/x": np.zeros(4)}, "data/x has 4 entries, but last has 3"),
        ({"data/x": np.array([{}] * 3)}, "data/x holds object"),
        ({"data/x": np.zeros(3, np.complex64)}, "data/x holds complex64"),
        ({"data/n/x": np.zeros(3)}, "data/n/x lies under the array data/n"),
        ({"sluice_version": 2}, "has format 2"),
        ({"sluice_nest": "{"}, "sluice_nest .* is damaged"),
        ({"sluice_nest": 3}, "sluice_nest .* is damaged"),
        ({"sluice_nest": "{}"}, "differ in data, data/n. Remove sluice_nest"),
    ],
)
def test_a_bad_array_is_named(tmp_path, changes, problem):
    arrays = {name: array for name, array in (ROWS | changes).items() if array is not None}
    with pytest.raises(ConfigError, match=problem):
        list(RowReader(save_npz(tmp_path, arrays)))
