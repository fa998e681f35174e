"""The bytes of a message, and what decoding makes of bad ones."""

import tracemalloc

import cramjam
import msgspec
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.errors import DataError
from sluice_client.wire import message
from sluice_client.wire.compression import Compressor
from sluice_client.wire.layout import Field, Layout
from tests.support.fuzz import message as fuzz_target
from tests.support.fuzz.strategies import mutated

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


@settings(max_examples=300)
@given(mutated(fuzz_target.seeds()))
def test_any_bytes_give_a_whole_message_or_a_data_error(data):
    fuzz_target.check(data, folder=None)


def test_a_shape_with_more_axes_than_an_array_can_have_is_refused_before_it_is_multiplied():
    shape = b"[%s1]" % (b"999999999999999999," * 65)
    with pytest.raises(DataError, match=r"layout is malformed.*length <= 64"):
        message.decode(framed(HEADER.replace(b'"float32",[]', b'"float32",' + shape)))


# Format 3, spelt out: 200 steps with reward 0, which are 1,000 bytes of zeros.
LONG_HEADER = HEADER.replace(b'"calls":2', b'"calls":200')
# Zstandard's magic number, a header with a window of 1 kB, and a last block of 1,000 zeros.
FRAME = b"\x28\xb5\x2f\xfd" + b"\0\0" + b"\x43\x1f\0" + b"\0"


def packed(frame=FRAME, header=LONG_HEADER, inner_version=b"\1\0"):
    return b"SLCM\3\0" + len(header).to_bytes(4, "little") + header + inner_version + frame


def frame_of_zeros(size):
    return bytes(cramjam.zstd.compress(bytes(size)))


def test_format_three_is_written_and_read_as_documented():
    plain = b"SLCM\1\0" + len(LONG_HEADER).to_bytes(4, "little") + LONG_HEADER + bytes(1000)
    assert message.unpack(packed()) == plain
    assert message.decode(packed()).columns["reward"].tolist() == [[0]] * 200
    # Another version of Zstandard may write another frame for the same bytes.
    before_frame = packed(frame=b"")
    written = fuzz_target.repacked(plain)
    assert written.startswith(before_frame)
    assert bytes(cramjam.zstd.decompress(written.removeprefix(before_frame))) == bytes(1000)


def test_format_three_may_unpack_to_format_two():
    decoded = message.decode(packed(frame_of_zeros(1800), inner_version=b"\2\0"))
    assert decoded.priorities.tolist() == [[0]] * 200


def test_a_message_that_does_not_shrink_keeps_its_format():
    assert fuzz_target.repacked(framed()) == framed()
    assert message.unpack(framed()) == framed()


@given(
    layout=st.sampled_from(fuzz_target.LAYOUTS),
    calls=st.integers(0, 30),
    envs=st.integers(1, 3),
    largest_byte=st.sampled_from([0, 1, 255]),
    has_priorities=st.booleans(),
)
def test_rows_come_back_as_they_were_packed(layout, calls, envs, largest_byte, has_priorities):
    rng = np.random.default_rng(0)
    kinds = rng.integers(4, size=(calls, envs), dtype=np.uint8)
    sizes = [kinds.size * field.nbytes for field in layout.fields]
    columns = [rng.integers(largest_byte + 1, size=size, dtype="u1").tobytes() for size in sizes]
    priorities = kinds.astype(np.float32) if has_priorities else None
    header = message.Header(
        writer=5,
        name="w",
        sequence_number=1,
        steps=1,
        calls=calls,
        first_rows=(0,) * envs,
        layout=message.encode_layout(layout),
    )
    plain = message.encode(header, [kinds, *columns], priorities)
    data = message.encode_packed(header, [kinds, *columns], priorities, Compressor())
    decoded = message.decode(data)
    assert (decoded.header, decoded.layout) == (header, layout)
    assert np.array_equal(decoded.kinds, kinds)
    assert [column.tobytes() for column in decoded.columns.values()] == columns
    assert np.array_equal(decoded.priorities, priorities)
    assert message.unpack(data) == plain


@pytest.mark.parametrize("read", [message.decode, message.unpack])
@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (packed(frame_of_zeros(999)), "unpack to 999 bytes, and should have 1000"),
        (packed(frame_of_zeros(1001)), "do not unpack to 1000 bytes"),
        (packed(FRAME + FRAME), "do not unpack to 1000 bytes"),
        (packed(FRAME + b"?"), "do not unpack to 1000 bytes"),
        (packed(FRAME[:-1]), "unpack to 0 bytes, and should have 1000"),
        (packed(b""), "unpack to"),
        (packed(b"", inner_version=b"\1"), "ends before its packed rows"),
        (packed(inner_version=b"\2\0"), "unpack to 1000 bytes, and should have 1800"),
        (packed(inner_version=b"\3\0"), "unknown format 3"),
    ],
    ids=["less", "more", "twice", "tail", "torn", "none", "short", "priorities", "nested"],
)
def test_a_frame_that_does_not_hold_what_the_header_promises_is_refused(read, data, problem):
    with pytest.raises(DataError, match=problem):
        read(data)


def test_a_frame_is_unpacked_no_further_than_its_header_promises():
    zero_blocks = b"\x02\x20\0\0" * (1 << 18)  # Each is 1,024 zeros, and is not the last.
    data = packed(FRAME[:6] + zero_blocks + FRAME[6:])
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="do not unpack to 1000 bytes"):
            message.decode(data)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 16 << 20


@pytest.mark.parametrize("read", [message.decode, message.unpack])
@pytest.mark.parametrize("calls", [message.MAX_MESSAGE_BYTES // 5, (1 << 62) - 1])
def test_a_message_that_would_unpack_past_the_limit_is_refused_unread(read, calls, monkeypatch):
    monkeypatch.delattr(zstandard, "ZstdDecompressor")
    with pytest.raises(DataError, match=r"would unpack to \d+ bytes, and the limit is 268435456"):
        read(packed(header=HEADER.replace(b'"calls":2', b'"calls":%d' % calls)))


def test_metrics_that_would_overfill_a_header_are_left_out_with_a_warning(caplog):
    plain = message.decode(framed())
    episode = message.Episode(0, 1.0, 1, metrics={f"{number:0100}": 0.5 for number in range(32)})

    def sent(count):
        header = msgspec.structs.replace(plain.header, episodes=(episode,) * count)
        data = message.encode(header, [plain.kinds, plain.columns["reward"]])
        return message.decode(data).header.episodes

    assert sent(2) == (episode,) * 2
    assert sent(2000) == (message.Episode(0, 1.0, 1),) * 2000
    assert "do not fit a message" in caplog.text
