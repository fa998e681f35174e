"""The bytes of the archive's files, and what reading makes of impossible blocks."""

import struct
import tracemalloc
import zlib

import cramjam
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from replay_server.durability import archive_files, archived_rows
from replay_server.durability.archive import Archive
from replay_server.durability.archive_files import Entry, SavedBlock
from replay_server.store.block_requests import BlockRequests
from replay_server.store.interface import Block, RowNotes
from sluice_client.errors import ConfigError, DataError
from sluice_client.wire import chunks, reverb_protocol
from sluice_client.wire.blocks import KIND, BlockFormat
from sluice_client.wire.layout import Field, Layout
from tests.support import wire_examples

LAYOUT = Layout("trajectory", (Field(("frame",), "uint8", (1024,)),))
BLOCK_FORMAT = BlockFormat(LAYOUT, context=0, length=1)

# An archive of one block with one row, spelt out. Disks hold such bytes for ever.
DESCRIPTION = (
    b'{"version":1,"layout":{"alignment":"trajectory","fields":[[["frame"],"uint8",[1024]]]},'
    b'"context":0,"length":1,"frame_stack":1}'
)
# Zstandard's magic number, a header with a window of 1 kB, and a last block of 1,024 sevens.
FRAME = b"\x28\xb5\x2f\xfd" + b"\0\0" + b"\x03\x20\0" + b"\7"
PRIORITY = b"\0\0\0\x3f"


def field(number, content):
    """A protobuf field with a length."""
    return bytes([number << 3 | 2, len(content)]) + content


def tensor(dtype, content):
    one_row = field(2, field(2, b"\x08\1"))
    return field(1, bytes([0x08, dtype]) + one_row + content)


def snappy(raw):
    """A tensor's content: its length, and one literal."""
    return field(4, bytes([len(raw), (len(raw) - 1) << 2]) + raw)


def chunk(frame=FRAME, kind=b"\0"):
    columns = [
        tensor(7, field(8, frame)),  # frame, as a string
        tensor(10, snappy(b"\0")),  # row/context
        tensor(9, snappy(b"\3\0\0\0\0\0\0\0")),  # row/index
        tensor(4, snappy(kind)),  # row/kind
        tensor(9, snappy(b"\1\0\5\0\0\0\0\0")),  # row/source: environment 1 of writer 5
        tensor(9, snappy(b"\x09\0\0\0\0\0\0\0")),  # The row's arrival number.
    ]
    return field(5, b"".join(columns))


def record(payload, steps=0):
    head = b"SLCJ\1\0" + struct.pack("<III", len(payload), steps, zlib.crc32(payload))
    return head + struct.pack("<I", zlib.crc32(head)) + payload


ENTRY = Entry(
    source=5 << 16 | 1,
    first=3,
    last=3,
    context_rows=0,
    steps=1,
    first_arrival=9,
    arrived_rows=10,
    priority_count=1,
    file=0,
    offset=22 + len(DESCRIPTION),
    bytes=22 + 88 + 4 + len(chunk()),
)
ENTRY_BYTES = struct.pack("<11q", 327681, 3, 3, 0, 1, 9, 10, 1, 0, ENTRY.offset, ENTRY.bytes)
BLOCKS_FILE = record(DESCRIPTION) + record(ENTRY_BYTES + PRIORITY + chunk(), steps=1)
INDEX_FILE = record(DESCRIPTION) + record(ENTRY_BYTES) + record(PRIORITY)


def save(folder, description=DESCRIPTION, entry=ENTRY, rest=None):
    """Writes both files with checksums that match. `rest` follows the entry in its record."""
    rest = PRIORITY + chunk() if rest is None else rest
    entry = entry._replace(bytes=22 + 88 + len(rest))
    entry_bytes = struct.pack("<11q", *entry)
    (folder / "00000000.blocks").write_bytes(record(description) + record(entry_bytes + rest, 1))
    index = record(description) + record(entry_bytes) + record(PRIORITY)
    (folder / "00000000.index").write_bytes(index)
    return entry


def read(folder):
    """Returns the rows of the first file, and its damage in words."""
    damage = []
    rows = list(archived_rows.read_all(folder, [0], lambda _, words: damage.append(words)))
    return rows, " ".join(damage)


def test_an_archive_is_written_as_documented(tmp_path):
    archive = Archive(tmp_path, capacity_steps=100)
    unplaced = ENTRY._replace(offset=0, bytes=0)
    assert archive.append(SavedBlock(unplaced, np.float32([0.5]), chunk()), BLOCK_FORMAT) == ENTRY
    archive.commit()
    assert (tmp_path / "00000000.blocks").read_bytes() == BLOCKS_FILE
    assert (tmp_path / "00000000.index").read_bytes() == INDEX_FILE


def test_an_archive_is_read_as_documented(tmp_path):
    (tmp_path / "00000000.blocks").write_bytes(BLOCKS_FILE)
    (tmp_path / "00000000.index").write_bytes(INDEX_FILE)
    [(message, arrivals)], damage = read(tmp_path)
    assert damage == ""
    assert (message.header.writer, message.first_env, message.header.first_rows) == (5, 1, (3,))
    assert message.columns["frame"].tolist() == [[[7] * 1024]]
    assert (message.steps, message.priorities.item(), arrivals.item()) == (1, 0.5, 9)
    assert archive_files.read_block(tmp_path, ENTRY).chunk == chunk()


@settings(max_examples=40)
@given(
    context=st.integers(0, 2),
    own_rows=st.lists(st.integers(1, 3), min_size=1, max_size=4),
    brightest=st.sampled_from([0, 255]),  # Black frames are packed, and noise is not.
    has_priorities=st.booleans(),
)
def test_rows_come_back_as_they_were_archived(
    tmp_path_factory, context, own_rows, brightest, has_priorities
):
    block_format = BlockFormat(LAYOUT, context, length=3)
    row_count = sum(own_rows)
    frames = np.random.default_rng(0).integers(brightest + 1, size=(row_count, 1024), dtype="u1")
    priorities = np.arange(row_count * has_priorities, dtype=np.float32)
    columns = {KIND: np.zeros(row_count, np.uint8), "frame": frames}
    requests = BlockRequests(block_format, packs=True)
    archive = Archive(tmp_path_factory.mktemp("archive"), capacity_steps=1000)
    end = 0
    blocks = wire_examples.cut(block_format, columns, own_rows=own_rows)
    for block, count in zip(blocks, own_rows, strict=True):
        first = end
        end += count
        context_rows = min(first, context)
        given = priorities[first - context_rows : end]
        entry = Entry(0, first, end - 1, context_rows, count, first, end, len(given))
        in_order = [block[column.name] for column in block_format.fields]
        notes = RowNotes(arrivals=block["row/index"], priorities=given)
        made = requests.make_chunk(Block(0, None, in_order, count, rows=None, notes=notes))
        archive.append(SavedBlock(entry, given, made), block_format)
    archive.commit()

    rows, damage = read(archive.folder)
    assert damage == ""
    assert np.array_equal(np.vstack([row.message.columns["frame"][:, 0] for row in rows]), frames)
    assert np.vstack([row.arrivals for row in rows]).ravel().tolist() == list(range(row_count))
    if has_priorities:
        assert np.array_equal(np.vstack([row.message.priorities for row in rows])[:, 0], priorities)


def test_blocks_that_would_unpack_to_more_than_the_limit_are_refused_unread(tmp_path, monkeypatch):
    save(tmp_path, DESCRIPTION.replace(b'"length":1', b'"length":262144'))
    monkeypatch.delattr(zstandard, "ZstdDecompressor")
    with pytest.raises(DataError, match="would unpack to 273154048 bytes, and the limit is"):
        archive_files.read_index(tmp_path, 0)
    rows, damage = read(tmp_path)
    assert rows == []
    assert "00000000.blocks has a malformed record (a block would unpack to" in damage


@pytest.mark.parametrize("packs", [True, False], ids=["zstandard", "snappy"])
@pytest.mark.parametrize("size", [0, 1023, 1025, 32 << 20])
def test_a_column_of_another_size_is_refused_without_being_held(tmp_path, size, packs):
    parsed = reverb_protocol.Chunk.FromString(chunk())
    column = np.zeros(size, np.uint8)
    if packs:
        parsed.data.tensors[0].strings[0] = bytes(cramjam.zstd.compress(column))
    else:
        parsed.data.tensors[0].ClearField("strings")
        parsed.data.tensors[0].content = chunks.compress(column)
    save(tmp_path, rest=PRIORITY + parsed.SerializeToString())
    tracemalloc.start()
    try:
        rows, damage = read(tmp_path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows == []
    assert f"a malformed block at byte {ENTRY.offset}: 1 steps are lost" in damage
    assert peak_bytes < 16 << 20


@pytest.mark.parametrize(
    "changes",
    [
        {"last": 2},
        {"last": 4},
        {"steps": 2},
        {"context_rows": 1},
        {"priority_count": 0},
        {"file": 1},
        {"source": -1},
        {"offset": (1 << 63) - 1},
        {"arrived_rows": (1 << 63) - 1},
    ],
    ids=str,
)
def test_an_impossible_entry_is_refused(tmp_path, changes):
    save(tmp_path, entry=ENTRY._replace(**changes))
    with pytest.raises(DataError, match="impossible block"):
        archive_files.read_index(tmp_path, 0)


@pytest.mark.parametrize(
    "rest",
    [
        b"",
        PRIORITY[:3],
        PRIORITY,
        PRIORITY + b"\xff",
        b"\0\0\x80\xbf" + chunk(),
        PRIORITY + chunk(kind=b"\2"),
        PRIORITY + chunk(kind=b"\x09"),
    ],
    ids=["empty", "short", "no chunk", "not a chunk", "negative priority", "padding", "kind"],
)
def test_a_malformed_block_behind_a_sound_index_is_damage(tmp_path, rest):
    entry = save(tmp_path, rest=rest)
    with pytest.raises(DataError, match=f"at byte {entry.offset}"):
        block = archive_files.read_block(tmp_path, entry)
        archived_rows.decode(block, BLOCK_FORMAT, with_context=True)
    rows, damage = read(tmp_path)
    assert rows == []
    assert "1 steps are lost" in damage


def test_a_block_whose_field_has_too_many_axes_for_a_message_is_damage(tmp_path):
    save(tmp_path, DESCRIPTION.replace(b"[1024]", b"[1024" + b",1" * 30 + b"]"))
    rows, damage = read(tmp_path)
    assert rows == []
    assert "a malformed block" in damage


def test_an_archive_of_a_later_release_is_refused_and_not_taken_for_damage(tmp_path):
    save(tmp_path, b'{"version":2}')
    with pytest.raises(ConfigError, match=r"format 2.*Upgrade Sluice"):
        read(tmp_path)
