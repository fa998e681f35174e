"""The row buffer and the message builder, checked by decoding the messages that they make."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import ConfigError
from sluice_client.wire import message
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.wire.message import Episode
from sluice_client.writing.message_builder import MessageBuilder, checked_call_bytes
from sluice_client.writing.row_buffer import RowBuffer, WithheldRow

STEP = RowKind.STEP
RESET = RowKind.RESET
IDLE = RowKind.IDLE
GAP = RowKind.GAP

LAYOUT = Layout(
    "trajectory",
    (
        Field(("action",), "float32"),
        Field(("observation", "pixels"), "uint8", (2,)),
        Field(("observation", "speed"), "float64", (2,)),
        Field(("reward",), "float32"),
    ),
)


@pytest.fixture
def buffer():
    return RowBuffer(LAYOUT, envs=2)


@pytest.fixture
def builder():
    return new_builder()


def new_builder():
    return MessageBuilder(7, "writer 7", LAYOUT, read_stats=lambda: {"speed": 1.0})


def columns_of(number):
    """One call of two environments, in which every value differs from its neighbours."""
    columns = {}
    for place, field in enumerate(LAYOUT.fields):
        shape = (2, *field.shape)
        values = np.arange(np.prod(shape)).reshape(shape) + 5 * number + place
        columns[field.name] = values.astype(field.dtype)
    return columns


def add(buffer, kinds=(STEP, STEP), columns=None, episodes=()):
    columns = columns or columns_of(0)
    return buffer.add(np.array(kinds, np.uint8), columns.values(), episodes)


def flush(buffer, builder, now=100.0, **flags):
    rows = buffer.gather()
    header, data = builder.build(rows, buffer.first_rows, now, **flags)
    builder.record(header)
    buffer.release(rows)
    return message.decode(data)


_call_kinds = st.tuples(*[st.sampled_from([STEP, RESET, IDLE])] * 2)


@settings(max_examples=50)
@given(flushes=st.lists(st.lists(_call_kinds, max_size=4), max_size=5))
def test_each_message_holds_the_calls_since_the_last_and_counts_what_came_before(flushes):
    buffer = RowBuffer(LAYOUT, envs=2)
    builder = new_builder()
    earlier_calls = []
    for sequence_number, calls in enumerate(flushes, 1):
        written = [columns_of(len(earlier_calls) + number) for number in range(len(calls))]
        for count, (kinds, columns) in enumerate(zip(calls, written, strict=True), 1):
            assert add(buffer, kinds, columns) == count
        decoded = flush(buffer, builder)

        assert buffer.is_empty
        assert decoded.header.sequence_number == sequence_number
        assert decoded.kinds.tolist() == [list(kinds) for kinds in calls]
        for name, column in decoded.columns.items():
            assert column.tolist() == [columns[name].tolist() for columns in written]
        for env, first_row in enumerate(decoded.header.first_rows):
            assert first_row == sum(kinds[env] != IDLE for kinds in earlier_calls)
        earlier_calls += calls
        assert decoded.header.steps == sum(kinds.count(STEP) for kinds in earlier_calls)


def test_a_call_is_copied_so_the_caller_may_reuse_its_arrays(buffer, builder):
    columns = columns_of(0)
    add(buffer, columns=columns)
    columns["reward"][:] = -1
    assert flush(buffer, builder).columns["reward"].tolist() == [[3, 4]]


def test_rows_stay_in_the_buffer_until_they_are_released(buffer):
    add(buffer)
    buffer.gather()
    assert not buffer.is_empty
    assert buffer.first_rows == (0, 0)
    assert len(buffer.gather().kinds) == 1


def test_an_episode_is_reported_in_one_message_only(buffer, builder):
    episodes = (Episode(0, 2.5, 10), Episode(1, -1.0, 3))
    for episode in episodes:
        add(buffer, episodes=[episode])
    assert flush(buffer, builder).header.episodes == episodes
    assert flush(buffer, builder).header.episodes == ()


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("field", ["reward", "observation/speed"])
def test_a_row_that_is_not_finite_becomes_a_gap_and_is_located(buffer, builder, field, bad):
    add(buffer, (IDLE, STEP))
    add(buffer, (IDLE, STEP))
    flush(buffer, builder)
    columns = columns_of(0)
    columns[field].flat[-1] = bad
    add(buffer)
    add(buffer, columns=columns)
    add(buffer, columns=columns)

    assert buffer.gather().first_withheld == WithheldRow(field, env=1, row=3)
    decoded = flush(buffer, builder)
    assert decoded.kinds.tolist() == [[STEP, STEP], [STEP, GAP], [STEP, GAP]]
    assert decoded.header.steps == 6
    assert buffer.first_rows == (3, 5)


@pytest.mark.parametrize(("field", "kind"), [("reward", IDLE), ("action", STEP)])
def test_a_nan_is_let_through_in_an_idle_row_or_in_another_field(buffer, field, kind):
    columns = columns_of(0)
    columns[field][0] = np.nan
    add(buffer, (kind, STEP), columns)
    rows = buffer.gather()
    assert rows.first_withheld is None
    assert rows.kinds.tolist() == [[kind, STEP]]


@pytest.mark.parametrize("flags", [{}, {"make_available": True}, {"closed": True}])
def test_a_header_has_only_the_flags_that_were_asked_for(buffer, builder, flags):
    header = flush(buffer, builder, **flags).header
    assert header.make_available == ("make_available" in flags)
    assert header.closed == ("closed" in flags)


def test_messages_carry_the_stats_at_most_every_400_ms(buffer, builder):
    times = [100.0, 100.3, 100.5, 100.8, 101.0]
    times_with_stats = [now for now in times if flush(buffer, builder, now).header.stats]
    assert times_with_stats == [100.0, 100.5, 101.0]


def test_a_message_without_rows_does_not_count_as_the_latest_size(buffer, builder):
    add(buffer)
    add(buffer)
    flush(buffer, builder)
    flush(buffer, builder, make_available=True)
    assert builder.latest_calls == 2


def test_a_heartbeat_takes_no_number_and_counts_only_flushed_steps(buffer, builder):
    add(buffer)
    flush(buffer, builder)
    add(buffer)
    header = message.decode(builder.heartbeat(buffer.first_rows)).header
    assert (header.writer, header.sequence_number, header.calls, header.steps) == (7, 0, 0, 2)
    assert header.stats == {"speed": 1.0}
    assert flush(buffer, builder).header.sequence_number == 2


def test_a_call_takes_its_rows_and_a_byte_for_each_kind():
    assert checked_call_bytes(LAYOUT, envs=3) == 3 * (4 + 2 + 16 + 4 + 1)


@pytest.mark.parametrize(("row_bytes", "envs"), [(1, 0), (1, 65_537), (126 << 20, 2)])
def test_a_call_that_no_message_can_hold_is_refused(row_bytes, envs):
    layout = Layout("trajectory", (Field(("observation",), "uint8", (row_bytes,)),))
    with pytest.raises(ConfigError, match="Use fewer environments"):
        checked_call_bytes(layout, envs)


def test_calls_with_and_without_priorities_share_a_message(buffer, builder):
    two_calls = [np.stack([column, column]) for column in columns_of(1).values()]
    add(buffer)
    add(buffer, columns=columns_of(0) | {"priority": np.float32([3, 0])})
    buffer.add(np.zeros((2, 2), np.uint8), two_calls, (), call_count=2)
    none = [np.nan, np.nan]
    np.testing.assert_array_equal(flush(buffer, builder).priorities, [none, [3, 0], none, none])
    add(buffer)
    assert flush(buffer, builder).priorities is None


def test_the_largest_call_with_priorities_leaves_room_for_its_header():
    header = message.Header(
        writer=1,
        name="w" * 300,
        sequence_number=1,
        steps=0,
        calls=1,
        first_rows=(1 << 61,) * message.MAX_ENVS,
        layout=message.encode_layout(LAYOUT),
    )
    without_rows = message.encode(header, [], np.zeros((1, message.MAX_ENVS)))
    assert len(without_rows) < message.MAX_HEADER_BYTES / 2


def test_the_first_row_that_is_not_finite_is_named_by_its_own_number_and_field(buffer):
    add(buffer, (STEP, IDLE))
    for field in ("reward", "observation/speed"):
        columns = columns_of(0)
        columns[field].flat[-1] = np.nan
        add(buffer, columns=columns)
    assert buffer.gather().first_withheld == WithheldRow("reward", env=1, row=0)
