from typing import Any, NamedTuple

import numpy as np
import pytest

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


def test_text_may_change_its_length():
    spec = NestSpec(Step(0, "a"))
    assert spec.flatten(Step(0, "longer"))[1].item() == "longer"


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (Step(np.zeros((2, 5)), np.zeros((2, 5))), "one step at a time"),
        (Step(np.zeros(2), np.zeros(3)), "observation has shape .* needs the batch dimension"),
        (Step(0, {"goal": None}), "observation/goal holds object"),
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
