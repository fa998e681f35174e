"""The names of a row's fields, and the search for values that are not finite."""

import numpy as np

from sluice_client.wire.layout import Field, first_not_finite, path_name

FIELDS = (
    Field(("action",), "float32"),
    Field(("observation", "position"), "float32", (2,)),
    Field(("reward",), "float32"),
)


def zero_columns():
    """Two calls to three environments."""
    return {field.name: np.zeros((2, 3, *field.shape), field.dtype) for field in FIELDS}


def test_different_paths_have_different_names():
    paths = [("a", "b"), ("a/b",), ("a%2Fb",)]
    assert [path_name(path) for path in paths] == ["a/b", "a%2Fb", "a%252Fb"]


def test_only_observations_and_rewards_must_be_finite():
    columns = zero_columns()
    columns["action"][0, 0] = np.nan
    assert first_not_finite(FIELDS, columns, outer_rank=2) is None


def test_the_first_bad_field_is_named_and_the_bad_rows_of_all_fields_are_marked():
    columns = zero_columns()
    columns["observation/position"][0, 1, 1] = np.nan
    columns["reward"][1, 2] = -np.inf

    found = first_not_finite(FIELDS, columns, outer_rank=2)

    assert found.field_name == "observation/position"
    assert np.argwhere(found.rows).tolist() == [[0, 1], [1, 2]]
