import copy
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay_server.ingest.cutter import Cutter, least_bytes
from replay_server.store.interface import RowRange
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat, source_id
from sluice_client.wire.layout import RowKind
from tests.unit.replay_server.samples import KINDS, LAYOUT, decoded, reward_of


class Table:
    """A cutter, and a copy of each block that it has yielded and not replaced."""

    def __init__(self, context, length, can_replace_blocks=True, limit_bytes=10**9):
        self.format = BlockFormat(LAYOUT, context, length)
        self.cutter = Cutter(
            self.format, can_replace_blocks=can_replace_blocks, limit_bytes=limit_bytes
        )
        self.blocks = {}

    def write(self, *envs, **options):
        self.put(self.cutter.cut(decoded(*envs, **options)))

    def make_available(self, writer=1):
        self.put(self.cutter.make_available(writer))

    def put(self, blocks):
        names = [field.name for field in self.format.fields]
        for block in blocks:
            if block.replaces is not None:
                del self.blocks[block.replaces]
            assert block.id not in self.blocks
            columns = dict(zip(names, map(np.copy, block.columns), strict=True))
            self.blocks[block.id] = block._replace(
                columns=columns, notes=copy.deepcopy(block.notes)
            )

    def outline(self):
        """Each block as its rows' numbers, with a dot for padding."""
        indices = [block.columns[INDEX] for block in self.blocks.values()]
        return [" ".join(map(str, numbers)).replace(str(PADDING), ".") for numbers in indices]


def test_a_block_is_yielded_when_it_fills_and_repeats_the_end_of_the_one_before():
    table = Table(context=2, length=4)
    table.write("rssTrsssss")
    assert table.outline() == [". . 0 1 2 3", "2 3 4 5 6 7"]
    assert table.cutter.has_unavailable_rows(1)
    table.make_available()
    assert table.outline()[2:] == ["6 7 8 9 . ."]
    assert not table.cutter.has_unavailable_rows(1)
    assert [block.steps for block in table.blocks.values()] == [3, 3, 2]


@pytest.mark.parametrize(
    ("can_replace_blocks", "outline"),
    [(True, [". . 0 1 2 3", "2 3 4 . . ."]), (False, [". . 0 1 2 .", "1 2 3 4 . ."])],
)
def test_a_partial_block_is_replaced_only_if_the_store_can(can_replace_blocks, outline):
    table = Table(context=2, length=4, can_replace_blocks=can_replace_blocks)
    table.write("sss")
    table.make_available()
    table.write("ss", first_rows=(3,))
    table.make_available()
    assert table.outline() == outline


@given(
    context=st.integers(0, 5),
    length=st.integers(1, 4),
    # Each message's calls, the rows that are lost before it, and whether it is made available.
    messages=st.lists(st.tuples(st.integers(1, 20), st.integers(0, 1), st.booleans()), max_size=5),
)
def test_large_rows_make_the_same_blocks_as_small_ones(context, length, messages):
    def blocks(loose_row_bytes):
        table = Table(context, length)
        first_row = 0
        with mock.patch("replay_server.ingest.cutter._LOOSE_ROW_BYTES", loose_row_bytes):
            for calls, lost_rows, makes_available in messages:
                first_row += lost_rows
                table.write(("ssTr" * 5)[:calls], "s" * calls, first_rows=(first_row, first_row))
                first_row += calls
                if makes_available:
                    table.make_available()
        table.make_available()
        return [
            (block.rows, block.steps, block.replaces, block.columns, block.notes)
            for block in table.blocks.values()
        ]

    np.testing.assert_equal(blocks(loose_row_bytes=0), blocks(loose_row_bytes=10**9))


def test_rows_that_are_available_are_not_yielded_again():
    table = Table(context=1, length=4)
    table.write("ss")
    table.make_available()
    assert list(table.cutter.make_available(1)) == []


def test_a_block_after_lost_messages_has_no_context():
    table = Table(context=2, length=4)
    table.write("sss")
    table.write("ss", first_rows=(7,))
    table.make_available()
    assert table.outline() == [". . 0 1 2 .", ". . 7 8 . ."]


def test_a_removed_writer_has_its_rows_stored_and_its_context_freed():
    table = Table(context=2, length=4)
    table.write("sss")
    table.put(table.cutter.remove_writer(1))
    table.write("s", first_rows=(3,))
    table.make_available()
    assert table.outline() == [". . 0 1 2 .", ". . 3 . . ."]


def test_making_one_writers_rows_available_leaves_the_others():
    table = Table(context=1, length=4)
    table.write("ss", writer=1)
    table.write("s", writer=2)
    table.make_available(writer=2)
    assert [block.rows for block in table.blocks.values()] == [RowRange(source_id(2, 0), 0, 0)]
    assert table.cutter.has_unavailable_rows(1)


def test_an_environment_holds_only_the_rows_that_it_has_had():
    table = Table(context=2, length=60_000)
    table.write(*["s"] * 100)
    assert table.cutter.held_bytes < 100 * 1000


def test_blocks_are_cut_short_to_keep_within_the_memory_and_no_window_is_lost(caplog):
    table = Table(context=2, length=10_000, limit_bytes=4000)
    for first_row in range(0, 1000, 100):
        table.write("s" * 100, "s" * 100, first_rows=(first_row, first_row))
        assert table.cutter.held_bytes <= 4000
    table.make_available()
    assert 2 < len(table.blocks) <= 20
    windows = windows_in(table.blocks.values(), table.format, 3)
    assert windows == sorted(2 * unbroken_windows("s" * 1000, 3))
    assert caplog.text.count("Raise replay.open_blocks_mb") == 1


def test_writers_that_need_too_much_together_lose_context_and_no_rows(caplog):
    table = Table(context=1, length=4, limit_bytes=5000)
    for first_row in (0, 2):
        for writer in range(20):
            table.write("ss", writer=writer, first_rows=(first_row,))
            assert table.cutter.held_bytes <= 5000
    for writer in range(20):
        table.make_available(writer)
    assert sum(block.steps for block in table.blocks.values()) == 80
    assert "some sequences that span two messages cannot be read" in caplog.text


def test_writers_that_left_share_a_sixteenth_of_the_memory_and_the_latest_keep_their_context():
    table = Table(context=1, length=4, limit_bytes=16 * 5000)
    for writer in range(70):
        table.write("ss", writer=writer)
        table.put(table.cutter.record_left(writer))
        assert table.cutter.held_bytes <= 5000
    for writer in (0, 69):
        table.write("s", writer=writer, first_rows=(2,))
        table.make_available(writer)
    assert table.outline() == [". 0 1 . ."] * 70 + [". 2 . . .", "1 2 . . ."]


def calls_of(env_count):
    """The calls of one message, each with a letter for each environment."""
    letter = st.sampled_from("sssssTr.x")
    return st.lists(st.tuples(*[letter] * env_count), min_size=1, max_size=9)


FATES = st.sampled_from(["sent", "sent", "made available", "lost"])


@given(
    messages=st.lists(st.tuples(calls_of(2), FATES), max_size=6),
    context=st.integers(1, 4),
    length=st.integers(1, 6),
    can_replace_blocks=st.booleans(),
    has_least_memory=st.booleans(),
)
def test_however_rows_are_sent_every_window_is_in_exactly_one_block(
    messages, context, length, can_replace_blocks, has_least_memory
):
    least = least_bytes(BlockFormat(LAYOUT, context, length), envs=2)
    table = Table(context, length, can_replace_blocks, least if has_least_memory else 10**9)
    streams = ["", ""]  # A letter for each numbered row. One that never arrives is a gap.
    for calls, fate in messages:
        envs = ["".join(letters) for letters in zip(*calls, strict=True)]
        if fate != "lost":
            table.write(*envs, first_rows=tuple(map(len, streams)))
        if fate == "made available":
            table.make_available()
        for env, letters in enumerate(envs):
            numbered = letters.replace(".", "")
            streams[env] += "x" * len(numbered) if fate == "lost" else numbered
    table.make_available()

    for env, stream in enumerate(streams):
        source = source_id(1, env)
        blocks = [block for block in table.blocks.values() if block.rows.source == source]
        for block in blocks:
            assert_holds_the_rows_that_it_names(block, context, env, stream)
        for size in range(1, context + 2):
            assert windows_in(blocks, table.format, size) == unbroken_windows(stream, size)


def assert_holds_the_rows_that_it_names(block, context, env, stream):
    columns = block.columns
    own_numbers = [number for number in columns[INDEX][context:] if number != PADDING]
    assert own_numbers == list(range(block.rows.first, block.rows.last + 1))
    assert block.steps == sum(KINDS[stream[number]] == RowKind.STEP for number in own_numbers)
    for position, number in enumerate(columns[INDEX]):
        assert columns[SOURCE][position] == block.rows.source
        assert columns[CONTEXT][position] == (position < context)
        letter = "." if number == PADDING else stream[number]
        assert columns[KIND][position] == KINDS[letter]
        assert columns["terminated"][position] == (letter == "T")
        assert columns["reward"][position] == (0 if number == PADDING else reward_of(env, number))


def windows_in(blocks, block_format, size):
    windows = []
    for block in blocks:
        for start in block_format.window_starts(block.columns, size):
            windows.append(block.columns[INDEX][start : start + size].tolist())
    return sorted(windows)


def unbroken_windows(stream, size):
    starts = range(len(stream) - size + 1)
    unbroken = [start for start in starts if "x" not in stream[start : start + size]]
    return [list(range(start, start + size)) for start in unbroken]
