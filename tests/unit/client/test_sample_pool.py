"""The sample pool, which is handed blocks and hands out batches of their windows."""

import collections

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.reading.sample_pool import KEY, RELATIVE_PROBABILITY, FetchedBlocks, SamplePool
from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, Layout
from tests.support.wire_examples import (
    NUMBERED,
    end_to_end,
    numbered_blocks,
    numbered_tables,
    windows_of,
)

BLOCK_FORMAT = BlockFormat(NUMBERED, context=1, length=4)


def make_pool(block_format=BLOCK_FORMAT, window_rows=2, seed=0, **options):
    extractor = TrajectoryExtractor(block_format, window_rows, stride=1)
    return SamplePool(block_format, extractor, np.random.default_rng(seed), **options)


def fetched(table):
    return FetchedBlocks(end_to_end(table), range(len(table)), [1.0] * len(table))


def take_all(pool):
    pool.fill_batch(pool.held)
    return pool.pop_batch(pool.held)


@settings(max_examples=40)
@given(example=numbered_tables(), batch_size=st.integers(1, 9), blocks_per_fetch=st.integers(1, 4))
def test_each_window_comes_whole_and_once_however_blocks_and_batches_are_sized(
    example, batch_size, blocks_per_fetch
):
    block_format, window_rows, table, expected = example
    pool = make_pool(block_format, window_rows)
    handed_out = []
    given_count = 0
    for first in range(0, len(table), blocks_per_fetch):
        given_count += pool.refill(fetched(table[first : first + blocks_per_fetch]))
        while pool.fill_batch(batch_size):
            batch = windows_of(pool.pop_batch(batch_size))
            assert len(batch) == batch_size
            handed_out += batch
        assert pool.held == given_count - len(handed_out) < batch_size
    last = pool.pop_batch(batch_size)
    if last is not None:
        handed_out += windows_of(last)

    assert sorted(handed_out) == expected
    assert pool.held == 0


def test_an_empty_pool_has_no_batch():
    pool = make_pool()
    assert not pool.fill_batch(1)
    assert pool.pop_batch(1) is None


def test_a_block_that_was_drawn_twice_gives_its_windows_twice():
    pool = make_pool()
    pool.refill(fetched(numbered_blocks(BLOCK_FORMAT, [3]) * 2))
    assert sorted(windows_of(take_all(pool))) == [(0, 1), (0, 1), (1, 2), (1, 2)]


def test_windows_of_long_and_short_blocks_are_equally_likely_to_come_first():
    pool = make_pool()
    fetched_blocks = fetched(numbered_blocks(BLOCK_FORMAT, [4, 1, 4, 2]))
    firsts = collections.Counter()
    for _ in range(2000):
        pool.refill(fetched_blocks)
        firsts[windows_of(take_all(pool))[0]] += 1

    assert len(firsts) == 10
    chi_squared = sum((count - 200) ** 2 / 200 for count in firsts.values())
    assert chi_squared < 27.9  # The 99.9th percentile for nine degrees of freedom.


def test_the_seed_decides_the_order():
    def order(seed):
        pool = make_pool(seed=seed)
        pool.refill(fetched(numbered_blocks(BLOCK_FORMAT, [4] * 5)))
        return windows_of(take_all(pool))

    assert order(1) == order(1) != order(2)


def test_an_unfinished_batch_survives_the_reuse_of_its_blocks_memory():
    pool = make_pool()
    first_fetch = fetched(numbered_blocks(BLOCK_FORMAT, [3]))
    pool.refill(first_fetch)
    assert not pool.fill_batch(3)

    first_fetch.rows["number"][:] = -1
    pool.refill(fetched(numbered_blocks(BLOCK_FORMAT, [2], env=1)))

    assert pool.fill_batch(3)
    assert sorted(windows_of(pool.pop_batch(3))) == [(0, 1), (1, 2), (10_000, 10_001)]


def test_a_window_has_the_key_and_probability_of_the_block_that_owns_its_last_row():
    pool = make_pool(with_probabilities=True)
    rows = end_to_end(numbered_blocks(BLOCK_FORMAT, [4, 4, 4]))
    pool.refill(FetchedBlocks(rows, keys=[7, 2**64 - 1, 9], relative_probabilities=[0.5, 2, 1]))

    batch = take_all(pool)

    owners = batch["number"][:, -1] // BLOCK_FORMAT.length
    assert batch[KEY].tolist() == np.array([7, -1, 9])[owners].tolist()
    assert batch[RELATIVE_PROBABILITY].tolist() == np.array([0.5, 2, 1])[owners].tolist()


def test_keys_and_probabilities_come_only_when_asked_for():
    pool = make_pool()
    pool.refill(fetched(numbered_blocks(BLOCK_FORMAT, [4])))
    assert set(take_all(pool)) == {"number"}


def test_the_blank_batch_shows_the_dtype_and_shape_of_every_column():
    fields = (
        Field(("observation",), "uint8", (5, 5)),
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
    )
    block_format = BlockFormat(Layout("gymnasium", fields), context=4, length=1, frame_stack=3)

    blank = make_pool(block_format, with_probabilities=True).blank_batch()

    assert {name: (array.dtype.name, array.shape) for name, array in blank.items()} == {
        "observation": ("uint8", (1, 2, 3, 5, 5)),
        "step_type": ("int32", (1, 2)),
        "next_step_type": ("int32", (1, 2)),
        "discount": ("float32", (1, 2)),
        KEY: ("int64", (1,)),
        RELATIVE_PROBABILITY: ("float64", (1,)),
    }
