"""Checking a dataset's arrays against replay's fields and a task's spaces."""

import numpy as np
import pytest
from gymnasium import spaces

from sluice.datasets.columns import Column
from sluice.datasets.steps import array_name
from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field


def column_of(name, space):
    return Column(Field((name,), str(space.dtype), space.shape), space)


@pytest.mark.parametrize(
    ("path", "name", "optional"),
    [
        (("observation",), "observations", False),
        (("observation", "a/b", 0), "observations/a%2Fb/0", False),
        (("terminated",), "terminals", False),
        (("truncated",), "timeouts", False),
        (("policy_version",), "infos/policy_version", True),
        (("extras", "value"), "infos/extras/value", True),
    ],
)
def test_a_field_has_its_d4rl_name_or_is_an_optional_info(path, name, optional):
    field = Field(path, "float32")
    assert array_name(field) == name
    assert Column(field).optional == optional


def test_values_get_the_dtype_and_shape_of_the_field():
    converted = Column(Field(("reward",), "float32")).convert(np.array([[1], [2]]), "rewards")
    np.testing.assert_array_equal(converted, np.float32([1, 2]), strict=True)


def test_a_transposed_shape_is_refused_though_it_has_as_many_values():
    column = Column(Field(("observation",), "float32", (2, 3)))
    with pytest.raises(ConfigError, match=r"obs has shape \(3, 2\)"):
        column.convert(np.zeros((5, 3, 2)), "obs")


@pytest.mark.parametrize(
    ("dtype", "value", "wanted"),
    [
        ("uint8", 256, "uint8"),
        ("uint8", -1, "uint8"),
        ("int64", 0.5, "int64"),
        ("bool", 2, "bool"),
        ("float32", 1e300, "finite float32"),
        ("float32", np.nan, "finite float32"),
    ],
)
def test_the_first_value_that_the_dtype_cannot_hold_is_named_by_its_place(dtype, value, wanted):
    column = Column(Field(("observation",), dtype))
    with pytest.raises(ConfigError, match=rf"obs\[101\] holds .*, which is not a {wanted}\."):
        column.convert(np.array([0, value, value]), "obs", offset=100)


@pytest.mark.parametrize(
    ("space", "inside", "outside"),
    [
        (spaces.Discrete(3, start=-1), [-1, 1], [-2, 2]),
        (spaces.MultiDiscrete([2, 5], start=[0, 1]), [[0, 1], [1, 5]], [[2, 1], [0, 0], [0, 6]]),
        (spaces.MultiBinary(2), [[0, 1]], [[0, 2], [-1, 0]]),
        (spaces.Box(0, 9, (), np.int64), [0, 9], [-1, 10]),
        (spaces.Box(-1, 1, (), np.float32), [-1.000001, 1.000001], [-1.001, 1.001]),
    ],
)
def test_actions_must_lie_within_their_space_but_for_rounding(space, inside, outside):
    column = column_of("action", space)
    column.convert(np.array(inside), "actions")
    for value in outside:
        with pytest.raises(ConfigError, match="outside the config's action space"):
            column.convert(np.array([value]), "actions")


def test_a_box_observation_out_of_bounds_is_kept_with_one_warning(caplog):
    column = column_of("observation", spaces.Box(-1, 1, (), np.float32))
    for _ in range(2):
        assert column.convert(np.array([5.0]), "observations").tolist() == [5.0]
    assert caplog.text.count("Such observations are kept") == 1
