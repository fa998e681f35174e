"""Blocks: the windows and stacked frames inside them, and their trip through Reverb's chunks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import DataError
from sluice_client.reading.decoding import BlockDecoder, decode
from sluice_client.wire import chunks, reverb_protocol
from sluice_client.wire.blocks import (
    INDEX,
    KIND,
    PADDING,
    SOURCE,
    BlockFormat,
    source_id,
    split_source,
)
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.wire.message import MAX_ENVS, WRITER_BITS
from tests.support.wire_examples import (
    NUMBERED,
    as_chunk,
    cut,
    end_to_end,
    numbered_blocks,
    numbered_tables,
)

RESET = RowKind.RESET
STEP = RowKind.STEP
BLOCK_FORMAT = BlockFormat(NUMBERED, context=1, length=4)


@settings(max_examples=40)
@given(example=numbered_tables())
def test_every_window_is_found_once_and_none_has_padding_or_spans_two_environments(example):
    block_format, window_rows, table, expected = example
    rows = end_to_end(table)

    positions = block_format.window_starts(rows, window_rows)[:, None] + np.arange(window_rows)

    assert (rows[INDEX][positions] != PADDING).all()
    assert sorted(map(tuple, rows["number"][positions].tolist())) == expected


def test_a_stack_repeats_an_episodes_first_frame_and_takes_none_from_the_episode_before():
    block_format = BlockFormat(NUMBERED, context=3, length=6, frame_stack=3)
    rows = {KIND: np.array([RESET, STEP, STEP, STEP, RESET, STEP])}
    assert block_format.frames(rows, np.arange(6)).tolist() == [
        [0, 0, 0],
        [0, 0, 1],
        [0, 1, 2],
        [1, 2, 3],
        [4, 4, 4],
        [4, 4, 5],
    ]


def test_a_window_whose_earlier_frames_are_missing_is_left_out():
    block_format = BlockFormat(NUMBERED, context=3, length=5, frame_stack=3)
    (rows,) = numbered_blocks(block_format, [5])  # It begins in the middle of an episode.
    assert rows["number"][block_format.window_starts(rows, 2)].tolist() == [2, 3]


@settings(max_examples=40)
@given(writer=st.integers(0, 2**WRITER_BITS - 1), env=st.integers(0, MAX_ENVS - 1))
def test_a_source_fits_an_int64_and_splits_into_its_writer_and_environment(writer, env):
    writers, envs = split_source(np.array([source_id(writer, env)], np.int64))
    assert (writers.item(), envs.item()) == (writer, env)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (150, 150)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64"])
def test_blocks_are_decoded_as_they_were_encoded(dtype, shape):
    block_format = BlockFormat(Layout("trajectory", (Field(("value",), dtype, shape),)), 1, 2)
    values = np.random.default_rng(0).integers(0, 3, (5, *shape)).astype(dtype)
    table = cut(block_format, {KIND: [STEP] * 5, "value": values})

    decoded = decode(block_format, [as_chunk(block) for block in table])

    np.testing.assert_equal(decoded, end_to_end(table))
    assert decoded["value"].dtype == dtype


def test_a_cleared_decoder_uses_its_memory_again_and_shows_only_the_new_blocks():
    first, second, third = numbered_blocks(BLOCK_FORMAT, [4, 4, 4])
    decoder = BlockDecoder(BLOCK_FORMAT, capacity=2, without=[SOURCE])
    decoder.add(as_chunk(first))
    decoder.add(as_chunk(second))
    before = decoder.columns()

    decoder.clear()
    decoder.add(as_chunk(third))

    after = decoder.columns()
    assert after["number"].tolist() == [7, 8, 9, 10, 11]
    assert np.shares_memory(before["number"], after["number"])
    assert SOURCE not in after


def test_an_item_that_is_smaller_than_a_block_is_refused():
    (short,) = numbered_blocks(BlockFormat(NUMBERED, context=1, length=2), [2])
    with pytest.raises(DataError, match="not a Sluice block"):
        decode(BLOCK_FORMAT, [as_chunk(short)])


def test_byte_strings_are_read_back_as_written():
    values = [b"header", b"", b"\0\xff\0"]
    (chunk,) = chunks.bytes_request("table", *values).chunks
    assert chunks.read_bytes(chunk) == values


@pytest.mark.parametrize(("length", "varint"), [(5, b"\x05"), (300, b"\xac\x02")])
def test_a_byte_string_from_reverbs_own_writer_is_read_without_its_length(length, varint):
    chunk = reverb_protocol.Chunk()
    chunk.data.tensors.add(dtype=7, content=varint + b"x" * length)
    assert chunks.read_bytes(chunk) == [b"x" * length]


def test_a_block_is_not_taken_for_byte_strings():
    (block,) = numbered_blocks(BLOCK_FORMAT, [1])
    with pytest.raises(DataError, match="not one byte string"):
        chunks.read_bytes(as_chunk(block))
