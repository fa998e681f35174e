import collections
from typing import Any, NamedTuple

import numpy as np
import pytest
import tree
from hypothesis import given
from hypothesis import strategies as st

from sluice.observers.nests import NestSpec
from sluice_client.errors import DataError


class Step(NamedTuple):
    step_type: Any
    observation: Any


def test_a_vector_of_step_types_makes_a_batch_even_of_one():
    alone = NestSpec(Step(0, np.zeros((1, 3))))
    batch = NestSpec(Step(np.zeros(1, np.int32), np.zeros((1, 3))))
    assert (alone.is_batched, alone.envs, alone.leaves[1].row_shape) == (False, 1, (1, 3))
    assert (batch.is_batched, batch.envs, batch.leaves[1].row_shape) == (True, 1, (3,))


def test_a_dtype_that_changes_within_its_kind_is_converted():
    spec = NestSpec(Step(0, np.float32([1])))
    observation = spec.flatten(Step(0, np.float64([0.5])))[1]
    assert observation.dtype == np.float32
    assert observation.tolist() == [0.5]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (np.int8(1), 300),
        (np.int8([1, 1]), np.int64([1, -129])),
        (np.int8(1), np.uint8(200)),
        (np.uint8(1), np.uint16(256)),
        (np.int64(1), np.uint64(2**63)),
        (np.float32(1), 2**24 + 1),
        (np.float64(1), 2**53 + 1),
        (np.float16(1), 70_000),
        (np.float32(1), 1e300),
        (np.complex64(1), 1e300j),
    ],
)
def test_a_value_that_the_first_dtype_cannot_hold_is_refused_by_field(first, later):
    spec = NestSpec(Step(0, {"count": first}))
    with pytest.raises(DataError, match=f"observation/count is .* fit the {first.dtype}"):
        spec.flatten(Step(0, {"count": later}))


@pytest.mark.parametrize(
    ("first", "later"),
    [(np.int8(1), -128), (np.float32(1), 2**24), (np.float32(1), -np.inf), (np.int8(0), True)],
)
def test_a_value_that_the_first_dtype_can_hold_is_kept(first, later):
    assert NestSpec(Step(0, first)).flatten(Step(0, later))[1] == later


class Goal(NamedTuple):
    x: int
    y: int


class Swapped(NamedTuple):
    y: int
    x: int


@pytest.mark.parametrize(
    ("first", "later", "new", "missing"),
    [
        ({"a": 1, "b": 2}, {"a": 1, "c": 2}, "c", "b"),
        ({"a": 1}, collections.defaultdict(int, b=1), "b", "a"),
        ([{"a": {"b": 1}}], [{"a": {"c": 1}}], "0/a/c", "0/a/b"),
        ({"a": 1, "b": ()}, {"a": (), "b": 1}, "b", "a"),
        ({"a": 1}, {"a": {"b": 1}}, "a/b", "a"),
        (Goal(1, 2), {"x": 1, "z": 2}, "z", "y"),
    ],
)
def test_a_renamed_field_is_refused_with_both_names(first, later, new, missing):
    spec = NestSpec(Step(0, first))
    message = f"observation/{new} is new, and observation/{missing} is missing"
    with pytest.raises(DataError, match=message):
        spec.flatten(Step(0, later))


@pytest.mark.parametrize("later", [Swapped(y=4, x=3), {"y": 4, "x": 3}])
def test_fields_go_by_their_names_in_any_container_and_order(later):
    assert NestSpec(Step(0, Goal(1, 2))).flatten(Step(0, later))[1:] == [3, 4]


@given(
    st.recursive(
        st.integers(0, 1000),
        lambda nests: st.lists(nests) | st.tuples(nests) | st.dictionaries(st.text("ab"), nests),
        max_leaves=8,
    )
)
def test_leaves_come_in_the_order_in_which_reverb_flattens_them(nest):
    assert NestSpec(nest).flatten(nest) == tree.flatten(nest)


@pytest.mark.parametrize("later", [1, None, np.array(None), "\ud800"])
def test_a_field_that_began_as_text_must_stay_text(later):
    spec = NestSpec(Step(0, "a"))
    with pytest.raises(DataError, match="observation must be text"):
        spec.flatten(Step(0, later))


def test_a_python_integer_goes_into_an_unsigned_field_if_it_fits():
    spec = NestSpec(Step(0, np.uint8(0)))
    assert spec.flatten(Step(0, 255))[1].tobytes() == b"\xff"
    with pytest.raises(DataError, match="observation is -1, which does not fit the uint8"):
        spec.flatten(Step(0, -1))


def test_bytes_keep_their_final_zeros():
    assert NestSpec(Step(0, b"a")).flatten(Step(0, b"a\0"))[1].item() == b"a\0"


def test_text_may_change_its_length():
    spec = NestSpec(Step(0, "a"))
    assert spec.flatten(Step(0, "longer"))[1].item() == "longer"


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (Step(np.zeros((2, 5)), np.zeros((2, 5))), "one step at a time"),
        (Step(np.zeros(2), np.zeros(3)), "observation has shape .* needs the batch dimension"),
        (Step(0, {"goal": None}), "observation/goal holds object"),
        (Step(0, {1: 0, "1": 0}), r"observation has the keys \[1, '1'\]"),
        (Step(0, np.datetime64("2020")), "observation holds datetime64"),
    ],
)
def test_a_first_step_that_cannot_be_stored_is_refused(first, message):
    with pytest.raises(DataError, match=message):
        NestSpec(first)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"count": 1, "extra": 2}, "fields of the first: observation/extra"),
        ({"count": np.int64([1])}, r"observation/count has shape \(1,\), .* had \(\)"),
        ({"count": 0.5}, "observation/count holds float64, .* had int64"),
    ],
)
def test_a_later_step_that_differs_is_refused_by_field(observation, message):
    spec = NestSpec(Step(0, {"count": 1}))
    with pytest.raises(DataError, match=message):
        spec.flatten(Step(0, observation))
