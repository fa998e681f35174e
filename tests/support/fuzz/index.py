"""The target for the journal's index, its pages of marks, and both kinds of the archive's files.

An input is a byte that picks one of `NAMES`, a mask of the records that keep their broken
checksums, and that file's content. The other files of the journal's folder are sound.
"""

import functools
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

from replay_server.durability import archive_files, archived_rows, journal_files, mark_files
from replay_server.durability.archive_files import Entry, SavedBlock
from replay_server.durability.journal import Journal
from replay_server.durability.marks import Mark
from replay_server.durability.records import HEAD_BYTES
from replay_server.store.block_requests import BlockRequests
from replay_server.store.interface import Block
from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.blocks import KIND, BlockFormat, source_id
from sluice_client.wire.layout import Field, Layout, RowKind, is_stored
from tests.support import wire_examples

from . import files, message

NAMES = (
    journal_files.INDEX,
    journal_files.SPARE_INDEX,
    "marks-00000000.json",
    "00000000.index",
    "00000000.blocks",
)
# The frames are large enough to be packed.
LAYOUT = Layout("gymnasium", (Field(("reward",), "float32"), Field(("frame",), "uint8", (32, 32))))
BLOCK_FORMAT = BlockFormat(LAYOUT, context=1, length=2)

_CAPACITY_STEPS = 1000
# A restore takes far longer than parsing, and treats all refused files alike.
_REFUSED_INPUTS_PER_RESTORE = 16
_PLACE = struct.Struct("<2q")  # An entry ends with its offset and its size.


def saved_blocks():
    """A full block with no priorities, and a short one with priorities, of one environment."""
    columns = {
        KIND: np.uint8([RowKind.RESET, RowKind.STEP, RowKind.STEP]),
        "reward": np.float32([0, 1, 2]),
        "frame": np.arange(3, dtype=np.uint8).repeat(1024).reshape(3, 32, 32),
    }
    source = source_id(writer=5, env=1)
    entries = [Entry(source, 0, 1, 0, 1, 0, 2, 0), Entry(source, 2, 2, 1, 1, 2, 3, 2)]
    priorities = [np.float32([]), np.float32([np.nan, 0.5])]
    requests = BlockRequests(BLOCK_FORMAT, packs=True)
    chunks = []
    for block in wire_examples.cut(BLOCK_FORMAT, columns, source):
        in_order = [block[field.name] for field in BLOCK_FORMAT.fields]
        chunks.append(requests.make_chunk(Block(0, None, in_order, steps=1, rows=None)))
    return list(map(SavedBlock, entries, priorities, chunks))


@functools.cache
def sound_files():
    """The content of each file of a journal that has an archive, a segment and a page of marks."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "journal")
        with Journal(folder, _CAPACITY_STEPS) as journal:
            list(journal.restore())
            mark_files.write_page(folder, 0, {4: Mark(2, 7)})
            journal.marks.load({5: Mark(1, 2)}, {}, page_numbers=range(1), total_steps=9)
            for block in saved_blocks():
                journal.archive.append(block, BLOCK_FORMAT)
            journal.replace_messages_with_blocks()
            journal.append(next(message.examples()), steps=4)
            journal.sync(present=())
        return {path.name: path.read_bytes() for path in folder.iterdir()}


def folder_with(parent, changed):
    """Writes the sound journal with some files changed, by name. None leaves a file out."""
    folder = files.empty_folder(parent)
    for name, content in (sound_files() | changed).items():
        if content is not None:
            (folder / name).write_bytes(content)
    return folder


def seeds():
    inputs = []
    for choice, name in enumerate(NAMES):
        content = sound_files()[name]
        if name.endswith(".json"):
            content = files.without_digest(content)
        inputs.append(bytes([choice, 0]) + content)
    return [*inputs, bytes([len(NAMES)]) + inputs[-1][1:]]


def check(data, folder):
    choice, spared = data[:2].ljust(2)
    choice %= len(NAMES) + 1  # The extra choice is the last file again, with its index lost.
    name = NAMES[min(choice, len(NAMES) - 1)]
    changed = {name: _repaired(name, data[2:], spared)}
    if name == journal_files.SPARE_INDEX:
        changed[journal_files.INDEX] = None
    if choice == len(NAMES):
        changed["00000000.index"] = None
    is_sampled = zlib.crc32(data) % _REFUSED_INPUTS_PER_RESTORE == 0
    if is_sampled or not _is_refused(folder / name, changed[name]):
        check_folder(folder_with(folder, changed))


def check_folder(folder):
    """Raises unless a journal is refused with a `ConfigError`, or what it gives is sound."""
    try:
        survey = journal_files.survey(folder)
        assert min(survey.archived) >= 0
        with Journal(folder, _CAPACITY_STEPS) as journal:
            list(journal.restore())
            assert min(journal.archive.size) >= 0
            for index in journal.archive.indexes():
                _read_each_block(folder, index)
            for rows in journal.archive.rows():
                _assert_sound(rows)
            journal.sync(present=())
    except ConfigError as error:
        assert str(error)


def _is_refused(path, content):
    """Whether the parser of an index or a page refuses this content as a whole."""
    path.write_bytes(content)
    try:
        if path.suffix == archive_files.INDEX:
            archive_files.read_index(path.parent, 0)
        elif path.name.startswith("marks"):
            mark_files.read_page(path.parent, 0)
        elif path.suffix == ".json":
            journal_files.read_index(path.parent, path.name)
    except (DataError, ConfigError):
        return True
    return False


def _read_each_block(folder, index):
    for fields in index.entries.tolist():
        entry = Entry(*fields)
        archive_files.read_ahead(folder, entry)
        try:
            block = archive_files.read_block(folder, entry)
            _assert_sound(archived_rows.decode(block, index.block_format, with_context=True))
        except DataError as error:
            assert str(error)


def _assert_sound(rows):
    message.assert_sound(rows.message)
    assert is_stored(rows.message.kinds).all()
    assert rows.arrivals.shape == rows.message.kinds.shape


def _repaired(name, content, spared):
    if name.endswith(".json"):
        return content if spared else files.with_digest(content)
    has_blocks = name.endswith(archive_files.BLOCKS)
    return files.with_repaired_records(content, spared, _with_true_place if has_blocks else None)


def _with_true_place(offset, payload):
    """Makes a block's entry say where its record is. The first record is not a block."""
    entry_bytes = archive_files.ENTRY.itemsize
    if offset == 0 or len(payload) < entry_bytes:
        return payload
    place = _PLACE.pack(offset, HEAD_BYTES + len(payload))
    return payload[: entry_bytes - _PLACE.size] + place + payload[entry_bytes:]
