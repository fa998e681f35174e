"""Rollouts, with lists of blocks in place of a table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import DataError
from sluice_client.reading.block_samplers import FetchedBlocks
from sluice_client.reading.rollout_reader import RolloutReader
from sluice_client.wire.blocks import BlockFormat
from tests.support.wire_examples import NUMBERED, NUMBERS_PER_ENV, numbered_blocks, windows_of

BLOCK_FORMAT = BlockFormat(NUMBERED, context=3, length=4)


class ListSampler:
    def __init__(self):
        self.blocks = []

    def fetch(self):
        return FetchedBlocks(self.blocks.pop(), [0]) if self.blocks else None


def reader_of(sampler, length, stride):
    rng = np.random.default_rng(0)
    return RolloutReader(sampler, BLOCK_FORMAT, length=length, stride=stride, rng=rng)


def rollout(reader, count):
    reader.empty_table()
    delivered = []
    reader.take(count, delivered.append)
    return delivered[0]


@settings(max_examples=40)
@given(
    length=st.integers(1, 4),
    stride=st.integers(1, 5),
    own_rows=st.lists(st.lists(st.integers(2, 4), min_size=6, max_size=6), min_size=1, max_size=3),
)
def test_sequences_are_counted_from_each_environments_first_step_in_the_rollout(
    length, stride, own_rows
):
    sampler = ListSampler()
    reader = reader_of(sampler, length, stride)
    for first_block in (0, 2, 4):
        expected = []
        for env, sizes in enumerate(own_rows):
            blocks = numbered_blocks(BLOCK_FORMAT, sizes, env)
            sampler.blocks += blocks[first_block : first_block + 2]
            first = env * NUMBERS_PER_ENV + sum(sizes[:first_block])
            end = env * NUMBERS_PER_ENV + sum(sizes[: first_block + 2])
            starts = range(first, end - length + 1, stride)
            expected += [tuple(range(start, start + length)) for start in starts]
        assert sorted(windows_of(rollout(reader, len(expected)))) == expected


def test_too_few_steps_are_kept_for_the_next_call_and_spare_ones_are_not():
    first, second = numbered_blocks(BLOCK_FORMAT, [4, 4])
    sampler = ListSampler()
    reader = reader_of(sampler, length=2, stride=1)
    sampler.blocks.append(first)
    with pytest.raises(DataError, match=r"has 3 sequences, but .* is 5"):
        rollout(reader, 5)
    sampler.blocks.append(second)
    assert len(set(windows_of(rollout(reader, 5)))) == 5
    with pytest.raises(DataError, match="has 0 sequences"):
        rollout(reader, 1)
