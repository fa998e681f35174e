"""The bytes of a message, and what decoding makes of bad ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import DataError
from sluice_client.wire import message
from sluice_client.wire.layout import Field, Layout

# A message of format 1, spelt out. Journals hold such bytes for ever.
HEADER = (
    b'{"writer":5,"name":"w","sequence":1,"steps":1,"calls":2,"first_rows":[0],'
    b'"layout":{"alignment":"gymnasium","fields":[[["reward"],"float32",[]]]}}'
)


def framed(header=HEADER, version=b"\1\0"):
    """A whole message of a reset with reward 0 and a step with reward 1."""
    kinds = b"\1\0"
    rewards = b"\0\0\0\0\0\0\x80\x3f"
    return b"SLCM" + version + len(header).to_bytes(4, "little") + header + kinds + rewards


def test_format_one_is_written_and_read_as_documented():
    layout = message.encode_layout(Layout("gymnasium", (Field(("reward",), "float32"),)))
    header = message.Header(
        writer=5, name="w", sequence_number=1, steps=1, calls=2, first_rows=(0,), layout=layout
    )
    assert message.encode(header, [np.uint8([1, 0]), np.float32([0, 1])]) == framed()
    decoded = message.decode(framed())
    assert decoded.columns["reward"].tolist() == [[0], [1]]
    assert decoded.steps == 1


def with_priorities(*priorities):
    return framed(version=b"\2\0") + np.array(priorities, "<f4").tobytes()


def test_format_two_is_format_one_with_a_priority_for_each_row_at_its_end():
    plain = message.decode(framed())
    pieces = [plain.kinds, plain.columns["reward"]]
    data = message.encode(plain.header, pieces, np.array([[np.nan], [1e30]]))
    assert data == with_priorities(np.nan, 1e30)
    decoded = message.decode(data)
    assert decoded.priorities.dtype == np.float32
    np.testing.assert_array_equal(decoded.priorities, np.float32([[np.nan], [1e30]]))
    assert decoded.columns["reward"].tolist() == [[0], [1]]
    assert plain.priorities is None


@pytest.mark.parametrize("bad", [-1, np.inf, -np.inf, 1.1e30])
def test_a_message_with_a_bad_priority_is_refused(bad):
    with pytest.raises(DataError, match="a priority must be"):
        message.decode(with_priorities(1, bad))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_message_of_format_two_needs_a_priority_for_each_row(count):
    with pytest.raises(DataError, match="header promises"):
        message.decode(with_priorities(*[1] * count))


def test_the_announcement_of_a_message_with_priorities_is_that_of_one_without():
    assert message.announcement(with_priorities(1, 2)) == message.announcement(framed())


def test_header_keys_of_a_later_release_are_ignored():
    assert message.decode(framed(HEADER[:-1] + b',"later":[1]}')).steps == 1


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (framed(version=b"\4\0"), "format 4.*upgrade"),
        (framed()[:-1], "header promises"),
        (framed() + b"\0", "header promises"),
        (framed().replace(b"}}\1", b"}}\4"), "unknown kind 4"),
        (framed(HEADER.replace(b'"reward"', b'"row","kind"')), "starts with 'row/'"),
        (framed(HEADER.replace(b"float32", b"object")), "layout is malformed"),
        (framed(HEADER.replace(b'"calls":2', b'"calls":999999999999')), "header promises"),
        (b"SLCM\1\0\xff\xff\xff\xff", "the limit is"),
        (bytes(message.MAX_MESSAGE_BYTES + 1), "the limit is"),
    ],
    ids=["version", "short", "long", "kind", "name", "dtype", "calls", "header", "size"],
)
def test_a_bad_message_is_refused_with_the_reason(data, problem):
    with pytest.raises(DataError, match=problem):
        message.decode(data)


@settings(max_examples=500)
@given(at=st.integers(0, len(framed()) - 1), byte=st.integers(0, 255))
def test_any_altered_byte_gives_a_whole_message_or_a_data_error(at, byte):
    data = bytearray(framed())
    data[at] = byte
    try:
        assert message.decode(bytes(data)).kinds.shape == (2, 1)
    except DataError as error:
        assert str(error)
