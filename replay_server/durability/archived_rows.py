"""Turns the archive's blocks back into rows, in the form of the messages that writers send.

A block is a run of one environment's rows (time steps), behind a few context rows that repeat the
end of the block before. Whatever can read a journal's messages can thus read an archive too.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from sluice_client.errors import DataError
from sluice_client.reading.decoding import BlockDecoder
from sluice_client.wire import arrivals, message, reverb_protocol
from sluice_client.wire.blocks import KIND, BlockFormat, split_source
from sluice_client.wire.layout import is_stored
from sluice_client.wire.priorities import check_given as check_given_priorities

from . import archive_files
from .archive_files import SavedBlock


class ArchivedRows(NamedTuple):
    """Successive rows of one environment.

    Attributes:
        message: The rows, with no sequence number. Its `first_env` names the environment.
        arrivals: As [rows, 1], each row's place among all the rows that the buffer has had.
    """

    message: message.Message
    arrivals: np.ndarray


def read_all(
    folder: Path, numbers: Iterable[int], on_damage: Callable[[int, str], None]
) -> Iterator[ArchivedRows]:
    """Yields every intact row of these files once, and each environment's rows in order.

    `on_damage` is given a file's number, and what is wrong with it in words.
    """
    for number in numbers:
        contents = archive_files.read_file(folder, number)
        for damage in contents.damage:
            on_damage(number, damage)
        for block in contents.blocks:
            assert contents.found.block_format is not None
            try:
                yield decode(block, contents.found.block_format, with_context=False)
            except DataError as error:
                path = archive_files.path_of(folder, number, archive_files.BLOCKS)
                on_damage(number, f"{path} has {error}: {block.entry.steps} steps are lost")


def decode(block: SavedBlock, block_format: BlockFormat, *, with_context: bool) -> ArchivedRows:
    """Returns the rows that a block owns, and if asked its context. May raise `DataError`."""
    try:
        return _decode(block, block_format, with_context)
    except (ValueError, IndexError, DecodeError):  # NumPy's IndexError is for too many axes.
        raise DataError(f"a malformed block at byte {block.entry.offset}") from None


def _decode(block: SavedBlock, block_format: BlockFormat, with_context: bool) -> ArchivedRows:
    entry = block.entry
    check_given_priorities(block.priorities)
    decoder = BlockDecoder(block_format, capacity=1, appended=[arrivals.FIELD])
    decoder.add(reverb_protocol.Chunk.FromString(bytes(block.chunk)))
    columns = decoder.columns()
    context_rows = entry.context_rows if with_context else 0
    row_count = context_rows + entry.last - entry.first + 1
    start = block_format.context - context_rows
    rows = np.s_[start : start + row_count, np.newaxis]
    if not is_stored(columns[KIND][rows]).all():
        raise DataError("one of its rows is neither a step nor a reset")
    writer, env = map(int, split_source(np.array(entry.source)))
    layout = block_format.layout
    header = message.Header(
        writer=writer,
        name="",
        sequence_number=0,
        steps=0,
        calls=row_count,
        first_rows=(entry.first - context_rows,),
        layout=message.encode_layout(layout),
    )
    decoded = message.Message(
        header,
        layout,
        kinds=columns[KIND][rows],
        columns={field.name: columns[field.name][rows] for field in layout.fields},
        priorities=block.priorities[-row_count:, np.newaxis] if entry.priority_count else None,
        first_env=env,
    )
    return ArchivedRows(decoded, arrivals.from_differences(columns[arrivals.FIELD.name])[rows])
