"""The sequences that a `Reader` cuts from blocks are those that a plain list of rows would give."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sluice_client.reading.block_samplers import FetchedBlocks
from sluice_client.reading.repeats import WithoutRepeats
from sluice_client.reading.row_batches import BatchAssembler
from sluice_client.reading.row_sequences import RowSequences
from sluice_client.reading.runs import LEAST_LONG_RUN
from sluice_client.reading.sample_pool import AGE, KEY
from sluice_client.reading.window_rows import ENDS_EPISODE, MASK
from sluice_client.wire.blocks import CONTEXT, KIND, BlockFormat
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.wire.nest import Node
from tests.support.wire_examples import cut, end_to_end

LAYOUT = Layout.of_nest(Node(), [Field((), "int64")])
RARELY_TRUE = st.sampled_from([False] * 9 + [True])
LAST_FLAGS = st.lists(st.booleans(), min_size=1, max_size=30) | st.lists(
    RARELY_TRUE, min_size=20, max_size=30
)
SMALL = st.integers(1, 5)
LENGTHS = SMALL | st.just(LEAST_LONG_RUN)  # Long sequences are copied in another way.


def blocks_of(last, block_format, **options):
    """Rows are numbered from 1, so that padding can be told from them."""
    columns = {KIND: [RowKind.STEP] * len(last), "data": range(1, len(last) + 1), "last": last}
    return cut(block_format, columns, **options)


def gathered(last, length, block_length, *, stride=1, within, with_context=False):
    block_format = BlockFormat(LAYOUT, context=length, length=block_length)
    rows = end_to_end(blocks_of(last, block_format))
    if not with_context:
        del rows[CONTEXT]
    extractor = RowSequences(block_format, length, stride, within_episodes=within)
    return extractor.gather(rows, extractor.starts(rows))


def windows(numbers, length):
    return [numbers[start : start + length] for start in range(len(numbers) - length + 1)]


@given(LAST_FLAGS, LENGTHS, SMALL, st.booleans())
def test_within_episodes_each_window_comes_once_and_short_episodes_are_padded(
    last, length, block_length, with_context
):
    expected = []
    episode = []
    for number, is_last in enumerate(last, 1):
        episode.append(number)
        if is_last:
            expected += windows(episode + [0] * (length - len(episode)), length)
            episode = []
    expected += windows(episode, length)
    batch = gathered(last, length, block_length, within=True, with_context=with_context)
    assert batch["data"].tolist() == expected
    assert (batch[MASK] == (batch["data"] != 0)).all()
    assert (batch[ENDS_EPISODE] == np.array([False, *last])[batch["data"]]).all()


@given(LAST_FLAGS, LENGTHS, SMALL, SMALL)
def test_across_episodes_windows_start_at_each_stride(last, length, block_length, stride):
    batch = gathered(last, length, block_length, stride=stride, within=False)
    assert batch["data"].tolist() == windows(list(range(1, len(last) + 1)), length)[::stride]
    assert batch[MASK].all()


@given(LAST_FLAGS, LENGTHS, SMALL)
def test_a_stride_of_the_length_leaves_out_no_row_of_a_finished_episode(last, length, block_length):
    last = [*last, True]
    batch = gathered(last, length, block_length, stride=length, within=True)
    assert set(batch["data"][batch[MASK]].tolist()) == set(range(1, len(last) + 1))


def test_an_actors_rows_come_as_dicts_and_a_failed_episode_is_not_crossed():
    flags = (Field(("terminated",), "bool"), Field(("truncated",), "bool"))
    layout = Layout("gymnasium", (Field(("observation", "x"), "int64"), *flags))
    block_format = BlockFormat(layout, context=2, length=3)
    reset, step = RowKind.RESET, RowKind.STEP
    columns = {
        KIND: [reset, step, reset, step, reset, step],
        "observation/x": range(6),
        "truncated": [False, False, False, True, False, False],
    }
    rows = end_to_end(cut(block_format, columns))
    extractor = RowSequences(block_format, length=2, stride=1, within_episodes=True)
    sequences = extractor.gather(rows, extractor.starts(rows)) | dict.fromkeys(
        [KEY, AGE], np.zeros(3)
    )
    batch = BatchAssembler.for_rows(layout).assemble(sequences)
    assert batch.data["observation"]["x"].tolist() == [[0, 1], [2, 3], [4, 5]]
    assert batch.last[:, 1].tolist() == [False, True, False]


class OneBlockAtATime:
    def __init__(self, blocks):
        self._blocks = iter(blocks)

    def fetch(self):
        return FetchedBlocks(end_to_end([next(self._blocks)]), [0])


def test_rows_that_a_restarted_queue_gives_again_are_dropped_and_missed_ones_are_not():
    block_format = BlockFormat(LAYOUT, context=1, length=4)
    first, _, third = blocks_of([False] * 6, block_format, own_rows=[2, 2, 2])
    other_source = blocks_of([False], block_format, source=1)
    after_restart = blocks_of([False] * 8, block_format, own_rows=[3, 4, 1])
    blocks = [first, third, *other_source, *after_restart]
    sampler = WithoutRepeats(OneBlockAtATime(blocks), block_format.rows)
    extractor = RowSequences(block_format, length=1, stride=1, within_episodes=True)
    fetches = [sampler.fetch().rows for _ in blocks]
    numbers = [rows["data"][extractor.starts(rows)].tolist() for rows in fetches]
    assert numbers == [[1, 2], [5, 6], [1], [3], [4, 7], [8]]
