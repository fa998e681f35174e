import numpy as np
import pytest
from gymnasium import spaces

from sluice_client.errors import DataError
from sluice_core.runs.exported import input_names
from sluice_core.spaces import images
from sluice_core.spaces.actions import action_leaves, for_environment
from sluice_core.spaces.leaves import input_dtype, nest, observation_leaves, unnest
from tests.toy_envs import ACTION_SPACES, OBSERVATION_SPACES

VECTOR = spaces.Box(-1, 1, (2,))


def leaves_of(space):
    return list(observation_leaves(space))


def byte_box(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize("name", ["scalar", "nested", "camera_and_state"])
def test_an_observation_taken_apart_goes_together_again(name):
    space = OBSERVATION_SPACES[name]
    observation = space.sample()
    leaves = leaves_of(space)
    parts = unnest(leaves, observation)
    np.testing.assert_equal([leaf.extract(observation) for leaf in leaves], parts)
    np.testing.assert_equal(nest(leaves, parts), observation)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({}, "observation/a is missing"),
        ({"a": [1, 2, 3]}, r"has shape \(3,\)"),
        ({"a": [1, [2, 3]]}, "holds object values"),
        ({"a": ["1", "2"]}, "holds <U1 values"),
        ({"a": [1, np.nan]}, "holds float64 values, but its space has uint8"),
    ],
)
def test_an_observation_that_does_not_fit_its_space_is_refused(observation, message):
    [leaf] = leaves_of(spaces.Dict(a=byte_box(2)))
    with pytest.raises(DataError, match=message):
        leaf.extract(observation)


def test_networks_take_floats_as_float32_bytes_as_they_are_and_all_else_as_int64():
    given = ["float16", "float64", "uint8", "uint16", "int8", "bool"]
    assert list(map(input_dtype, given)) == ["float32"] * 2 + ["uint8"] + ["int64"] * 3


@pytest.mark.parametrize(
    ("name", "drawn", "taken"),
    [
        ("discrete", [-5, -3], [-5, -3]),
        ("scalar", [7, -7], [0.1, -0.1]),
        ("integers", [[1.6, -0.6], [9, -9]], [[2, -1], [3, -2]]),
        ("matrix", [[[0.5, 0], [0, 0]]], [[[0.5, 5], [-2, 2]]]),
    ],
)
def test_actions_are_clipped_rounded_and_cast_into_their_space(name, drawn, taken):
    space = ACTION_SPACES[name]
    actions = for_environment(space, action_leaves(space), {"action": np.float32(drawn)})
    assert [action.tolist() for action in actions] == taken
    assert all(action.dtype == space.dtype for action in actions)


@pytest.mark.parametrize(
    ("shape", "height_and_width"),
    [
        ((30, 40), (0, 1)),
        ((30, 40, 3), (0, 1)),
        ((30, 40, 8), (0, 1)),
        ((2, 40, 4), (0, 1)),
        ((3, 30, 40), (1, 2)),
        ((4, 30, 40, 3), (1, 2)),
        ((4, 3, 30, 40), (2, 3)),
    ],
)
def test_channels_may_come_first_or_last(shape, height_and_width):
    assert images.axes(shape) == height_and_width


def test_only_images_that_are_large_enough_get_an_encoder_by_default():
    space = spaces.Dict(
        large=byte_box(20, 20),
        planes=spaces.Box(0, 1, (2, 20, 20)),
        narrow=byte_box(40, 19),
        matrix=spaces.Box(0, 1, (20, 20)),
        signed=spaces.Box(0, 1, (20, 20, 3), np.int8),
    )
    chosen = images.choose_encoders(leaves_of(space), "auto")
    assert chosen == {"observation/large": "simple", "observation/planes": "simple"}
    assert images.choose_encoders(leaves_of(space), "flatten") == {}


@pytest.mark.parametrize(
    ("space", "names"),
    [
        (VECTOR, ["observation"]),
        (spaces.Dict(a=VECTOR, b=spaces.Dict(c=VECTOR)), ["a", "b/c"]),
        (spaces.Dict(a=VECTOR, action=VECTOR), ["observation/a", "observation/action"]),
        (spaces.Tuple([VECTOR, VECTOR]), ["observation/0", "observation/1"]),
    ],
)
def test_exported_inputs_take_a_dicts_keys_unless_one_clashes(space, names):
    assert input_names(leaves_of(space), actions=()) == names
