"""The sample pool, which is handed windows in blocks and hands out batches of them."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.reading.sample_pool import AGE, KEY, RELATIVE_PROBABILITY, SamplePool, Windows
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


def make_pool(block_format=BLOCK_FORMAT, window_rows=2, labels=()):
    extractor = TrajectoryExtractor(block_format, window_rows, stride=1)
    return SamplePool(block_format, extractor, labels)


def windows_in(table, block_format=BLOCK_FORMAT, window_rows=2):
    rows = end_to_end(table)
    starts = block_format.window_starts(rows, window_rows)
    return Windows(rows, starts, {KEY: rows["number"][starts] + 100})


def take(pool, size):
    assert pool.fill_batch(size)
    return pool.pop_batch(size)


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
        windows = windows_in(table[first : first + blocks_per_fetch], block_format, window_rows)
        pool.refill(windows)
        given_count += len(windows.starts)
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


@settings(max_examples=60)
@given(takes=st.lists(st.tuples(st.integers(1, 9), st.booleans()), max_size=12))
def test_batches_of_changing_sizes_keep_their_order_and_labels_when_some_are_put_back(takes):
    pool = make_pool(labels=[KEY])
    pool.refill(windows_in(numbered_blocks(BLOCK_FORMAT, [4] * 30)))
    firsts = []
    for size, is_put_back in takes:
        batch = take(pool, size)
        assert batch[KEY].tolist() == (batch["number"][:, 0] + 100).tolist()
        if is_put_back:
            pool.put_back(batch)
        else:
            firsts += batch["number"][:, 0].tolist()

    assert firsts == list(range(len(firsts)))
    assert pool.held == 119 - len(firsts)


def test_an_empty_pool_has_no_batch():
    pool = make_pool()
    assert not pool.fill_batch(1)
    assert pool.pop_batch(1) is None


def test_changing_one_batch_changes_no_other():
    pool = make_pool()
    windows = windows_in(numbered_blocks(BLOCK_FORMAT, [2]))
    pool.refill(windows._replace(starts=windows.starts.repeat(5)))
    for _ in range(5):
        batch = take(pool, 1)
        assert windows_of(batch) == [(0, 1)]
        batch["number"][:] = -1


def test_an_unfinished_batch_survives_the_reuse_of_its_blocks_memory():
    pool = make_pool()
    first_fetch = windows_in(numbered_blocks(BLOCK_FORMAT, [3]))
    pool.refill(first_fetch)
    assert not pool.fill_batch(3)

    first_fetch.rows["number"][:] = -1
    pool.refill(windows_in(numbered_blocks(BLOCK_FORMAT, [2], env=1)))

    assert windows_of(take(pool, 3)) == [(0, 1), (1, 2), (10_000, 10_001)]


def test_expired_windows_are_dropped_even_if_they_have_been_copied():
    pool = make_pool()
    pool.refill(windows_in(numbered_blocks(BLOCK_FORMAT, [4, 4]))._replace(expires_at=10.0))
    take(pool, 1)
    take(pool, 1)
    pool.drop_if_expired(now=10.0)
    assert pool.held == 5

    pool.drop_if_expired(now=10.1)

    assert pool.held == 0
    assert not pool.fill_batch(1)


def test_labels_come_only_when_asked_for():
    pool = make_pool()
    pool.refill(windows_in(numbered_blocks(BLOCK_FORMAT, [4])))
    assert set(take(pool, 3)) == {"number"}


def test_the_blank_batch_shows_the_dtype_and_shape_of_every_column():
    fields = (
        Field(("observation",), "uint8", (5, 5)),
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
    )
    block_format = BlockFormat(Layout("gymnasium", fields), context=4, length=1, frame_stack=3)

    blank = make_pool(block_format, labels=[KEY, AGE, RELATIVE_PROBABILITY]).blank_batch()

    assert {name: (array.dtype.name, array.shape) for name, array in blank.items()} == {
        "observation": ("uint8", (1, 2, 3, 5, 5)),
        "step_type": ("int32", (1, 2)),
        "next_step_type": ("int32", (1, 2)),
        "discount": ("float32", (1, 2)),
        KEY: ("int64", (1,)),
        AGE: ("int64", (1,)),
        RELATIVE_PROBABILITY: ("float64", (1,)),
    }
