"""How the parts of a mixed batch are joined."""

import numpy as np
import pytest

from sluice_client import Batch
from sluice_client.reading.joining import BatchJoiner


def part(data, steps=None, number=0):
    """A batch of one example."""
    flags = np.ones((1,) if steps is None else (1, steps), bool)
    others = dict.fromkeys(Batch._fields, np.array([number]))
    return Batch(**others)._replace(data=data, mask=flags, last=flags)


def join(first, second):
    return BatchJoiner("a", first).join({"a": first, "b": second})


def test_fields_are_matched_by_name_whatever_their_order_and_containers():
    first = part({"x": np.array([1]), "y": (np.array([2]),)}, number=7)
    second = part({"y": {"0": np.array([4])}, "x": np.array([3])}, number=8)
    joined = join(first, second)
    np.testing.assert_equal(joined.data, {"x": [1, 3], "y": ([2, 4],)})
    assert isinstance(joined.data["y"], tuple)
    assert joined.key.tolist() == joined.weight.tolist() == joined.age.tolist() == [7, 8]


def test_the_shorter_part_is_padded_with_zeros_that_the_mask_shows():
    joined = join(part(np.ones((1, 1, 2), np.uint8), 1), part(np.ones((1, 3, 2), np.uint8), 3))
    assert joined.data.dtype == np.uint8
    assert joined.data.sum(axis=2).tolist() == [[2, 0, 0], [2, 2, 2]]
    assert joined.mask.tolist() == joined.last.tolist() == [[True, False, False], [True] * 3]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ({"x": np.zeros((1, 2), np.float32)}, "x is float64 .* in a, but float32 .* in b"),
        ({"x": np.zeros((1, 3))}, r"shape \(2,\) in a, but float64 of shape \(3,\) in b"),
        ({"x": np.zeros((1, 2)), "y": np.zeros(1)}, "y is absent in a"),
        (np.zeros((1, 2)), "a bare array is absent in a"),
    ],
)
def test_parts_with_other_fields_are_refused(data, problem):
    with pytest.raises(ValueError, match=problem):
        join(part({"x": np.zeros((1, 2))}), part(data))
