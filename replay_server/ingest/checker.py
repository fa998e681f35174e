"""Checks that a decoded message may be stored in the buffer.

A row is one time step of one environment.
"""

from collections.abc import Callable

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Layout, first_not_finite, is_stored
from sluice_client.wire.message import Message
from sluice_core.runs.run_folder import RESUME_FIX


class MessageChecker:
    """Holds every message to one layout of rows, and so to one format of blocks.

    Args:
        layout: The layout that rows must have. None takes it from the first message.
        plan_blocks: Gives the format of blocks for a layout, or raises `ConfigError`.

    Attributes:
        block_format: The format of the buffer's blocks, or None until the layout is known.
    """

    def __init__(self, layout: Layout | None, plan_blocks: Callable[[Layout], BlockFormat]) -> None:
        self._plan_blocks = plan_blocks
        self.block_format = None if layout is None else plan_blocks(layout)

    def check(self, message: Message) -> BlockFormat:
        """Checks a message from a writer, and returns the format of the blocks for its rows.

        Raises:
            DataError: Its rows are not numbered, have another layout, or are not finite.
            ConfigError: It is the first message, and the store has no room for rows like its own.
        """
        header = message.header
        if header.calls and not header.sequence_number:
            raise DataError("it has rows but no sequence number")
        block_format = self._block_format_for(message.layout)
        if message.layout != block_format.layout:
            difference = message.layout.difference(block_format.layout)
            if difference:
                raise DataError(difference)
        _check_finite(message)
        return block_format

    def check_restored(self, message: Message) -> BlockFormat:
        """Like `check`, for a message from the journal, whose values were checked on arrival.

        Raises:
            ConfigError: The journal was written with another layout, or the store has no room.
        """
        block_format = self._block_format_for(message.layout)
        if message.layout != block_format.layout:
            difference = block_format.layout.difference(message.layout, "in the journal")
            if difference:
                raise ConfigError(f"The saved replay is another run's: {difference}. {RESUME_FIX}")
        return block_format

    def _block_format_for(self, layout: Layout) -> BlockFormat:
        """The buffer's format, which `layout` decides if nothing has yet."""
        if self.block_format is None:
            self.block_format = self._plan_blocks(layout)
        return self.block_format


def _check_finite(message: Message) -> None:
    found = first_not_finite(message.layout.fields, message.columns, outer_rank=2)
    if found is None:
        return
    field_name, is_not_finite = found
    # Idle and withheld rows are never stored, so their values do not matter.
    if is_stored(message.kinds[is_not_finite]).any():
        raise DataError(f"{field_name} is not finite")
