"""The windows, buffer and batches of `FlushingObserver`, checked with a model of Reverb."""

from typing import NamedTuple

import cramjam
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.observers.items.buffer import ItemBuffer
from sluice.observers.items.flush_rule import FlushRule
from sluice.observers.items.settings import ItemSettings
from sluice.observers.items.steps import StepCopier
from sluice.observers.items.windows import EpisodeWindows
from sluice_client.wire.layout import FIRST, LAST, MID


class Step(NamedTuple):
    step_type: np.ndarray
    number: np.ndarray  # From 1, so that padding, which is 0, stands out.


STEP_TYPE_COLUMN = 0
NUMBER_COLUMN = 1


def step(number, step_type=MID):
    return Step(np.int64(step_type), np.int64(number))


def episode_of(length, first_number=1):
    step_types = [*[MID] * (length - 1), LAST]
    return [step(number, kind) for number, kind in enumerate(step_types, first_number)]


class CallersBuffer(ItemBuffer):
    """Takes steps as a caller gives them, and asks the flush rule about each."""

    def __init__(self, item_settings):
        super().__init__(item_settings)
        self.copier = StepCopier(stop_at_episode_end=item_settings.stop_at_episode_end)
        self.rule = FlushRule(item_settings)

    def add(self, trajectory):
        copy = self.copier.copy(trajectory)
        super().add(copy)
        self.is_flush_due = self.rule.record_call(copy.ending_envs)

    def take_batch(self):
        self.rule.record_flush()
        return super().take_batch()


def buffer_with(length, stride=1, *, pad=False, tile=False, stop=True, interval=1000, tables="t"):
    item_settings = ItemSettings(
        tables=tuple(tables),
        sequence_length=length,
        stride_length=stride,
        priority=2.0,
        pad_end_of_episodes=pad,
        tile_end_of_episodes=tile,
        stop_at_episode_end=stop,
        flush_interval=interval,
    )
    return CallersBuffer(item_settings)


class ModelStream:
    """Reverb's end of a stream: after each request, it has only the chunks that it must keep."""

    def __init__(self):
        self.chunks = {}
        self._sent_keys = set()

    def insert(self, batch, column=NUMBER_COLUMN):
        """Returns one column of each item."""
        if batch is None:
            return []
        request = batch.request_for(self)
        for chunk in request.chunks:
            assert chunk.key not in self._sent_keys
            self._sent_keys.add(chunk.key)
            self.chunks[chunk.key] = chunk
        windows = [self._read(item.trajectory.columns[column]) for item in request.items]
        self.chunks = {key: self.chunks[key] for key in request.keep_chunk_keys}
        return windows

    def _read(self, column):
        values = []
        for part in column.slices:
            tensor = self.chunks[part.chunk_key].data.tensors[part.index]
            rows = np.frombuffer(cramjam.snappy.decompress_raw(tensor.content), np.int64)
            assert part.length > 0 and part.offset + part.length <= len(rows)
            values += rows[part.offset : part.offset + part.length].tolist()
        return values


def windows_of(buffer, steps, column=NUMBER_COLUMN):
    for each in steps:
        buffer.add(each)
    return ModelStream().insert(buffer.take_batch(), column)


@settings(max_examples=100)
@given(
    length=st.integers(1, 5),
    stride=st.integers(1, 7),
    stop=st.booleans(),
    episode_lengths=st.lists(st.integers(1, 12), min_size=1, max_size=3),
    flushes=st.sets(st.integers(1, 20)),
    broken_streams=st.sets(st.integers(1, 20), max_size=3),
)
def test_every_window_arrives_once_and_in_order_wherever_flushes_and_broken_streams_fall(
    length, stride, stop, episode_lengths, flushes, broken_streams
):
    episodes = []
    steps = []
    for episode_length in episode_lengths:
        episodes.append(episode_of(episode_length, first_number=len(steps) + 1))
        steps += episodes[-1]
    buffer = buffer_with(length, stride, stop=stop)
    stream = ModelStream()
    arrived = []
    for count, each in enumerate(steps, 1):
        buffer.add(each)
        if count in flushes or count in broken_streams or count == len(steps):
            batch = buffer.take_batch()
            if count in broken_streams:
                stream.insert(batch)  # The server is gone before it has stored this.
                stream = ModelStream()
            arrived += stream.insert(batch)

    expected = []
    for run in episodes if stop else [steps]:
        numbers = [each.number for each in run]
        for start in range(0, len(numbers) - length + 1, stride):
            expected.append(numbers[start : start + length])
    assert arrived == expected


@pytest.mark.parametrize(
    ("episode_length", "tile", "expected"),
    [
        (2, False, [[1, 2, 0]]),
        (4, False, [[1, 2, 3], [2, 3, 4]]),
        (2, True, [[1, 2, 0], [2, 0, 0]]),
        (4, True, [[1, 2, 3], [2, 3, 4], [3, 4, 0], [4, 0, 0]]),
    ],
)
def test_padding_fills_a_short_episode_and_tiling_reaches_every_step(
    episode_length, tile, expected
):
    buffer = buffer_with(3, pad=True, tile=tile)
    assert windows_of(buffer, episode_of(episode_length)) == expected


def test_a_step_is_copied_so_the_caller_may_reuse_its_arrays():
    buffer = buffer_with(2)
    number = np.array(1)
    buffer.add(Step(np.int64(MID), number))
    number += 1
    assert windows_of(buffer, [Step(np.int64(MID), number)]) == [[1, 2]]


def test_padding_is_a_step_between_episodes():
    steps = [step(1, FIRST), step(2, LAST)]
    step_types = windows_of(buffer_with(3, pad=True), steps, STEP_TYPE_COLUMN)
    assert step_types == [[FIRST, LAST, LAST]]


def test_each_environment_of_a_batch_has_its_own_episodes():
    step_types = [(MID, MID), (LAST, MID), (MID, MID), (MID, MID)]
    steps = [step((number, 10 + number), kinds) for number, kinds in enumerate(step_types, 1)]
    assert windows_of(buffer_with(2), steps) == [[1, 2], [3, 4], [11, 12], [12, 13], [13, 14]]


def test_an_environment_with_no_window_in_one_batch_keeps_its_chunks_for_the_next():
    buffer = buffer_with(3, stride=2)
    stream = ModelStream()
    arrived = []
    for number in range(1, 7):
        # The second environment's episode starts one step later, so the two take turns.
        buffer.add(step((number, 10 + number), (MID, LAST if number == 1 else MID)))
        arrived += stream.insert(buffer.take_batch())
    assert arrived == [[1, 2, 3], [12, 13, 14], [3, 4, 5], [14, 15, 16]]


def test_a_window_is_an_item_in_each_table_with_a_key_that_survives_resending():
    buffer = buffer_with(1, tables="ab")
    buffer.add(step(1))
    batch = buffer.take_batch()
    first = batch.request_for(ModelStream()).items
    assert [(item.table, item.priority) for item in first] == [("a", 2.0), ("b", 2.0)]
    assert first[0].key != first[1].key
    assert batch.request_for(ModelStream()).items == first


def calls_until_due(buffer):
    for calls in range(1, 1000):
        buffer.add(step(calls))
        if buffer.is_flush_due:
            buffer.take_batch()
            return calls
    return None


@pytest.mark.parametrize(
    ("interval", "tables", "expected"),
    [(5, "a", [5, 5]), (1000, "a", [49, 49]), (1000, "ab", [24, 24])],
)
def test_a_flush_is_due_at_the_interval_or_before_fifty_items_are_pending(
    interval, tables, expected
):
    buffer = buffer_with(10, interval=interval, tables=tables)
    assert [calls_until_due(buffer), calls_until_due(buffer)] == expected


@settings(max_examples=50)
@given(
    length=st.integers(1, 6),
    stride=st.integers(1, 7),
    padding=st.sampled_from([(False, False), (True, False), (True, True)]),
    episode_lengths=st.lists(st.integers(1, 20), min_size=5, max_size=10),
)
def test_no_call_leaves_fifty_items_pending_without_a_flush_being_due(
    length, stride, padding, episode_lengths
):
    buffer = buffer_with(length, stride, pad=padding[0], tile=padding[1], tables="abcdefgh")
    for episode_length in episode_lengths:
        for each in episode_of(episode_length):
            buffer.add(each)
            if buffer.is_flush_due:
                buffer.take_batch()
            episodes = [*buffer._ended_episodes, *buffer._open_episodes]
            assert 8 * sum(len(episode.ready) for episode in episodes) < 50


@pytest.mark.parametrize("count", [1, 2, 4, 6])
def test_ending_an_episode_refuses_to_drop_steps_that_should_be_written(count):
    buffer = buffer_with(3, stride=2)
    for number in range(count):
        buffer.add(step(number))
    with pytest.raises(ValueError, match="pad_end_of_episodes"):
        buffer.end_episodes(write_cached_steps=True)


@pytest.mark.parametrize(("count", "windows"), [(0, 0), (3, 1), (5, 2)])
def test_an_episode_that_ends_on_a_window_needs_no_padding(count, windows):
    buffer = buffer_with(3, stride=2)
    buffer.add(step(1, LAST))
    for number in range(count):
        buffer.add(step(number))
    buffer.end_episodes(write_cached_steps=True)
    assert len(windows_of(buffer, [])) == windows


@pytest.mark.parametrize(("write", "expected"), [(True, [[1, 0], [2, 3]]), (False, [[2, 3]])])
def test_cached_steps_are_padded_only_if_they_are_to_be_written(write, expected):
    buffer = buffer_with(2, pad=True)
    buffer.add(step(1))
    buffer.end_episodes(write_cached_steps=write)
    assert windows_of(buffer, [step(2), step(3)]) == expected


@pytest.mark.parametrize(("length", "stride", "kept_rows"), [(4, 1, [17, 18, 19]), (2, 6, [])])
def test_an_episode_keeps_only_the_rows_that_a_later_window_needs(length, stride, kept_rows):
    episode = EpisodeWindows(length, stride)
    for number in range(20):
        episode.append([np.int64(number)])
        episode.seal()
        episode.release()
    assert [chunk.start for chunk in episode.chunks] == kept_rows


def test_the_rows_between_windows_are_not_stored():
    episode = EpisodeWindows(length=2, stride=5)
    for number in range(7):
        episode.append([np.int64(number)])
    episode.seal()
    assert [(chunk.start, chunk.end) for chunk in episode.chunks] == [(0, 2), (5, 7)]
