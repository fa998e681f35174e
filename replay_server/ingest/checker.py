"""Checks that a decoded message may be stored in the buffer.

A row is one time step of one environment, and a layout is the fields that a row has.
"""

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.layout import Layout, first_not_finite, is_stored
from sluice_client.wire.message import MAX_ROWS, Message
from sluice_core.runs.run_folder import RESUME_FIX

_STAGES = range(-(1 << 63), 1 << 63)  # What the episode log can hold.


def check(message: Message, layout: Layout) -> None:
    """Checks a message from a writer, for a buffer whose rows have this layout.

    Raises:
        DataError: Its rows are too many, are not numbered, have another layout, or are not finite.
    """
    header = message.header
    if header.calls and not header.sequence_number:
        raise DataError("it has rows but no sequence number")
    if message.kinds.size > MAX_ROWS:
        raise DataError(f"it has {message.kinds.size} rows, and the limit is {MAX_ROWS}")
    if any(episode.stage not in _STAGES for episode in header.episodes):
        raise DataError("the stage of one of its episodes does not fit in 64 bits")
    if message.layout != layout:
        difference = message.layout.difference(layout)
        if difference:
            raise DataError(difference)
    _check_finite(message)


def check_restored(saved_layout: Layout, layout: Layout) -> None:
    """Like `check`, for rows from the journal, whose values were checked on arrival.

    Raises:
        ConfigError: The journal was written with another layout.
    """
    if saved_layout != layout:
        difference = layout.difference(saved_layout, "in the journal")
        if difference:
            raise ConfigError(f"The saved replay is another run's: {difference}. {RESUME_FIX}")


def _check_finite(message: Message) -> None:
    found = first_not_finite(message.layout.fields, message.columns, outer_rank=2)
    if found is None:
        return
    field_name, is_not_finite = found
    # Idle and withheld rows are never stored, so their values do not matter.
    if is_stored(message.kinds[is_not_finite]).any():
        raise DataError(f"{field_name} is not finite")
