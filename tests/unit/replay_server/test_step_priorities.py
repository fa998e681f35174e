"""The priorities of steps, as a server keeps and saves them, with no server."""

import base64

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay_server.priorities import saved
from replay_server.priorities.step_priorities import StepPriorities
from replay_server.store.interface import Block, RowNotes, RowRange
from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import INDEX, PADDING, BlockFormat
from sluice_client.wire.priority_exchange import UNKNOWN_BLOCK, Question, Updates
from sluice_core.runs import storage
from tests.support.wire_examples import NUMBERED, numbered_blocks

BLOCK_FORMAT = BlockFormat(NUMBERED, context=1, length=4)


class Table:
    """Gives `StepPriorities` the blocks of one environment, and reads them as a reader would."""

    def __init__(self, block_format=BLOCK_FORMAT, exponent=1.0, earlier=None):
        self.block_format = block_format
        self.priorities = StepPriorities(exponent, earlier or saved.SavedPriorities.empty())
        self.priorities.plan(block_format)
        self.indices = {}  # Of each block's rows, by its key.
        self.sums = {}  # As Reverb has them.
        self._own_rows = []
        self._next_key = 1

    def add(self, row_count, given=np.nan):
        """Adds a block, and returns its key."""
        self._own_rows.append(row_count)
        columns = numbered_blocks(self.block_format, self._own_rows)[-1]
        indices = columns[INDEX]
        end = sum(self._own_rows)
        notes = RowNotes(indices, np.full(len(indices), given, np.float32))
        ordered = [columns[field.name] for field in self.block_format.fields]
        block = Block(0, None, ordered, row_count, RowRange(0, end - row_count, end - 1), notes)
        key = self._next_key
        self._next_key += 1
        self.sums[key] = self.priorities.add(block, key)
        self.priorities.record_inserted()
        self.indices[key] = indices
        return key

    def extend(self, row_count):
        """Replaces the last block with one that has so many more rows."""
        replaced = self._next_key - 1
        key = self.add(self._own_rows.pop() + row_count)
        self.evict(replaced)
        return key

    def evict(self, key):
        self.priorities.remove([key])
        del self.indices[key], self.sums[key]

    def question(self, starts=()):
        indices = np.array(list(self.indices.values()))
        keys = np.array(list(self.indices), np.uint64)
        first_arrivals = indices[:, self.block_format.context]
        return Question(1, 1, first_arrivals, keys, np.isin(indices, starts))

    def copies(self):
        """The step's number, key and priority for every row of every block."""
        reply = self.priorities.answer(self.question())
        return [
            (int(index), int(first_key) + column, float(values[column]))
            for indices, first_key, values in zip(
                self.indices.values(), reply.first_keys, reply.priorities, strict=True
            )
            for column, index in enumerate(indices)
            if index != PADDING
        ]

    def keys(self):
        return {index: key for index, key, _ in self.copies()}

    def values(self):
        return list({index: value for index, _, value in self.copies()}.values())

    def update(self, keys, values):
        self.priorities.update(Updates(np.array(keys), np.array(values, np.float32)))
        self.sums |= self.priorities.take_new_sums()

    def mark(self, starts, blocks=slice(None), now=0.0):
        _, _, *columns = self.question(starts)
        question = Question(1, 1, *(column[blocks] for column in columns))
        self.priorities.mark_starts(question, now)
        self.sums |= self.priorities.take_new_sums()


def test_a_new_step_gets_its_writers_priority_or_else_the_highest_that_there_has_been():
    table = Table()
    table.add(1)
    table.add(1, given=0.5)
    table.update([table.keys()[0]], [7])
    table.update([table.keys()[0]], [2])
    table.add(1)
    table.add(1, given=9)
    table.add(1)
    assert table.values() == [2, 0.5, 7, 9, 9]


def test_a_cleared_buffer_forgets_its_highest_priority():
    table = Table(BlockFormat(NUMBERED, context=0, length=2))
    table.evict(table.add(2, given=9))
    table.add(1)
    assert table.values() == [1]


def test_the_last_of_several_priorities_counts_and_none_is_zero():
    table = Table()
    table.add(2)
    keys = table.keys()
    table.update([keys[0], keys[1], keys[0]], [5, 0, 3])
    assert table.values() == pytest.approx([3, 1e-6])


@settings(max_examples=60)
@given(data=st.data(), context=st.integers(0, 5), length=st.integers(1, 4))
def test_every_copy_of_a_step_has_the_priority_that_a_plain_array_would(data, context, length):
    table = Table(BlockFormat(NUMBERED, context, length))
    expected = []
    for _ in range(data.draw(st.integers(1, 6))):
        row_count = data.draw(st.integers(1, length))
        table.add(row_count, given=1)
        expected += [1.0] * row_count
        index, key, _ = data.draw(st.sampled_from(table.copies()))
        expected[index] = data.draw(st.integers(2, 99))
        table.update([key], [expected[index]])
    assert all(value == expected[index] for index, _, value in table.copies())


def test_the_key_of_an_evicted_step_changes_nothing_even_when_its_place_is_used_again():
    table = Table(BlockFormat(NUMBERED, context=0, length=2))
    evicted = table.add(2)
    old_keys = list(table.keys().values())
    question = table.question()
    table.add(1)
    table.evict(evicted)
    table.add(2)

    table.update([*old_keys, 0, -(2**63), 2**63 - 1], [50] * 5)
    table.add(1)

    assert table.values() == [1, 1, 1, 1]
    assert table.priorities.answer(question).first_keys.tolist() == [UNKNOWN_BLOCK]


def test_steps_keep_their_keys_and_priorities_when_their_partial_block_grows():
    table = Table()
    table.add(2)
    keys = table.keys()
    table.update([keys[0]], [3])
    table.extend(2)
    table.update([keys[1]], [2])
    assert table.values() == [3, 2, 3, 3]


def test_a_blocks_sum_counts_only_the_rows_at_which_its_readers_sequences_start():
    table = Table(exponent=0.5)
    table.add(4, given=4)
    table.add(4, given=9)
    assert list(table.sums.values()) == [8, 12]

    table.mark(starts=[0, 1], blocks=[0])
    assert list(table.sums.values()) == [4, 12]
    table.mark(starts=[0, 1, 5, 6, 7])
    assert list(table.sums.values()) == [4, 9]
    assert table.priorities.answer(table.question()).totals == (0.5, 5, 13, 35)


def test_every_block_counts_all_its_rows_until_readers_have_not_disagreed_for_30_seconds():
    table = Table()
    for _ in range(3):
        table.add(4)
    strided = [0, 4, 8]
    table.mark(strided)

    for now in (100, 120):
        table.mark(starts=[0, 1], blocks=[0], now=now)
        assert list(table.sums.values()) == [4, 4, 4]
        table.mark(strided, now=now + 1)

    table.mark(strided, now=149)
    assert list(table.sums.values()) == [4, 4, 4]
    table.mark(strided, blocks=[0], now=150)
    assert list(table.sums.values()) == [1, 1, 1]


def test_a_reader_that_has_gone_leaves_no_marks_behind():
    table = Table()
    table.add(4)
    table.add(4)
    table.mark(starts=[0, 4])
    table.mark(starts=[0, 1], blocks=[0])
    table.mark(starts=[0, 1], blocks=[0], now=30)
    assert list(table.sums.values()) == [2, 4]


def test_marks_in_a_block_that_has_grown_are_no_disagreement():
    table = Table()
    table.add(2)
    table.mark(starts=[0])
    key = table.extend(2)
    table.mark(starts=[0, 2])
    assert table.sums[key] == 2


def test_a_block_without_a_start_can_still_be_drawn_by_a_later_reader():
    table = Table()
    key = table.add(4)
    table.mark(starts=[])
    assert 0 < table.sums[key] < 0.01


def test_a_reader_of_release_0_1_gives_all_of_a_blocks_own_steps_one_priority():
    table = Table()
    table.add(4)
    table.priorities.update_blocks({table.add(3): 5.0, 12345: 99.0})
    assert table.values() == [1, 1, 1, 1, 5, 5, 5]


def test_saved_priorities_reach_their_steps_in_blocks_of_another_length(tmp_path):
    table = Table()
    table.add(4)
    table.add(2)
    table.update(list(table.keys().values()), [9, 2, 3, 4, 5, 6])
    table.update([table.keys()[0]], [1])
    table.priorities.take_unsaved().write(tmp_path)
    assert table.priorities.take_unsaved() is None

    restored = Table(BlockFormat(NUMBERED, context=2, length=7), earlier=saved.load(tmp_path))
    restored.add(7)

    assert restored.values() == [1, 2, 3, 4, 5, 6, 9]


def save_by_block(folder, highest, *entries):
    dtype = [("source", "<i8"), ("first", "<i8"), ("last", "<i8"), ("priority", "<f8")]
    blocks = base64.b64encode(np.array(list(entries), dtype).tobytes()).decode()
    storage.write_record(folder / saved.BLOCK_FILE, 1, {"highest": highest, "blocks": blocks})


def test_priorities_that_were_saved_by_block_go_to_each_of_its_steps(tmp_path):
    save_by_block(tmp_path, 8.0, (0, 3, 4, 2.0), (1, 0, 9, 7.0), (0, 0, 2, 3.0))
    table = Table(earlier=saved.load(tmp_path))
    table.add(4)
    table.add(2)
    assert table.values() == [3, 3, 3, 2, 2, 8]


def test_once_steps_have_been_saved_the_file_by_block_no_longer_counts(tmp_path):
    save_by_block(tmp_path, 8.0, (0, 0, 1, 3.0))
    table = Table(earlier=saved.load(tmp_path))
    table.add(2)
    table.update([table.keys()[1]], [4])
    table.priorities.take_unsaved().write(tmp_path)

    restored = Table(earlier=saved.load(tmp_path))
    restored.add(2)

    assert restored.values() == [3, 4]


@pytest.mark.parametrize("name", [saved.FILE, saved.BLOCK_FILE])
def test_a_damaged_file_is_kept_and_every_step_starts_level(tmp_path, caplog, name):
    (tmp_path / name).write_text("{")
    assert saved.load(tmp_path).highest == 1.0
    assert "Saved priorities are damaged" in caplog.text
    assert [path.read_text() for path in (tmp_path / "damaged").iterdir()] == ["{"]


def test_a_file_of_a_later_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(saved, "VERSION", saved.VERSION + 1)
        saved.SavedPriorities.empty().write(tmp_path)
    with pytest.raises(ConfigError, match="Upgrade Sluice"):
        saved.load(tmp_path)
    assert (tmp_path / saved.FILE).exists()
