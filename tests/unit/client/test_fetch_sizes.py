"""How many blocks a reader fetches, and how many batches it draws from them."""

import numpy as np
import pytest

from sluice_client.reading.fetch_sizes import MOST_BYTES, FetchSize, FetchSizer
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Field, Layout

HUGE = 1_000_000  # Blocks in a table.


def block_format(row_bytes, length):
    layout = Layout("trajectory", (Field(("pixels",), "uint8", (row_bytes,)),))
    return BlockFormat(layout, context=0, length=length)


@pytest.mark.parametrize(
    ("row_bytes", "length", "draws", "batches"),
    [(100, 256, 72, 85), (100, 64, 288, 85), (100_000, 4, 288, 5.4), (1_000_000, 1, 288, 1.35)],
)
def test_a_batch_gets_a_stretch_or_a_block_and_an_eighth_for_each_window(
    row_bytes, length, draws, batches
):
    size = FetchSizer(block_format(row_bytes, length), batch_size=256).size(HUGE, wanted=256)
    assert size == FetchSize(draws, covers_table=False, strata=256, batches=pytest.approx(batches))


def test_small_batches_come_from_64_blocks_if_those_are_cheap():
    assert FetchSizer(block_format(100, 64), batch_size=1).size(HUGE, wanted=1).draws == 64
    assert FetchSizer(block_format(1_000_000, 4), batch_size=1).size(HUGE, wanted=1).draws == 2


def test_a_small_table_is_fetched_whole_and_no_more_often_than_that_needs():
    size = FetchSizer(block_format(100, 64), batch_size=256).size(10, wanted=256)
    assert size == FetchSize(116, covers_table=True, strata=256, batches=85)


def test_blocks_that_turn_out_short_or_to_have_few_windows_are_fetched_in_larger_numbers():
    def draws_after(own_rows, window_count):
        sizer = FetchSizer(block_format(100, 256), batch_size=256)
        sizer.observe(np.array(own_rows), window_count)
        return sizer.size(HUGE, wanted=256).draws

    assert draws_after([256] * 10, 2560) == 72
    assert draws_after([16] * 10, 160) == 288
    assert draws_after([256] * 10, 10) == 288


def test_a_batch_whose_blocks_would_not_fit_in_memory_is_fetched_in_parts():
    large = block_format(1_000_000, 4)
    sizer = FetchSizer(large, batch_size=1000)
    size = sizer.size(HUGE, wanted=1000)
    assert 0.99 * MOST_BYTES < size.draws * large.nbytes <= MOST_BYTES
    assert (size.strata, size.batches) == (238, 0)
    assert sizer.size(HUGE, wanted=8)[:3] == (9, False, 8)


def test_more_are_drawn_when_most_will_be_too_old():
    sizer = FetchSizer(block_format(100, 256), batch_size=256)
    assert sizer.size(HUGE, wanted=256, useful_share=0.1).draws == 720
