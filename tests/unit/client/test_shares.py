"""How a mix divides its batches among buffers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_client.reading.shares import Shares


def counts_of(shares, batch_size, batches):
    """Each buffer's examples in successive batches, as [batches, buffers]."""
    split = None
    counts = []
    for _ in range(batches):
        split = shares.split(batch_size, split)
        counts.append(split.counts)
    return np.array(counts)


@pytest.mark.parametrize("number", [float, np.float32])
def test_shares_that_divide_the_batch_are_the_same_in_every_batch(number):
    shares = Shares({"a": number(0.1), "b": number(0.2), "c": number(0.7)})
    assert (counts_of(shares, 10, batches=1000) == [1, 2, 7]).all()


def test_buffers_take_turns_at_the_example_that_is_left_over():
    counts = counts_of(Shares({"a": 0.5, "b": 0.5}), 5, batches=4)
    assert counts.tolist() == [[3, 2], [2, 3], [3, 2], [2, 3]]


def test_a_share_of_less_than_one_example_is_in_some_batches():
    counts = counts_of(Shares({"a": 255 / 256, "b": 1 / 256}), 32, batches=80)
    assert counts[:, 1].sum() == 10


def test_a_buffer_with_no_share_is_left_out():
    assert Shares({"a": 0, "b": 1}).buffers == ["b"]


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=6), st.integers(1, 300))
def test_each_batch_is_within_one_example_of_its_shares_and_a_run_never_drifts(parts, batch_size):
    fractions = np.array(parts) / sum(parts)
    shares = Shares({f"b{index}": share for index, share in enumerate(fractions)})
    counts = counts_of(shares, batch_size, batches=300)
    errors = counts - fractions * batch_size
    assert (counts.sum(axis=1) == batch_size).all()
    assert (counts <= shares.most_of(batch_size)).all()
    assert (abs(errors) < 1 - 1e-9).all()
    assert (abs(errors.cumsum(axis=0)) < (1 if len(parts) <= 2 else 2)).all()


@pytest.mark.parametrize(
    ("shares", "problem"),
    [
        ({}, "add up to 0"),
        ({"a": 0.5, "b": 0.25}, "add up to 0.75"),
        ({"a": 3, "b": 1}, "share of a must be a number from 0 to 1"),
        ({"a": -0.5, "b": 1.5}, "share of a"),
        ({"a": float("nan")}, "share of a"),
        ({"a": "1"}, "share of a"),
        ({"a": True}, "share of a"),
        ({0: 1}, "Each key of buffer must be a name"),
    ],
)
def test_bad_shares_are_refused_with_the_reason(shares, problem):
    with pytest.raises(ValueError, match=problem):
        Shares(shares)
