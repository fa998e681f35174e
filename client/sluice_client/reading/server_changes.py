"""Works out from a server's published states whether a restart alters a reader's batches."""

from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import NORMALIZATION_TABLE, config_key


def is_read_once(state: ServerState, table: str) -> bool:
    """Returns whether reading `table` empties it."""
    return state.read_once or table == NORMALIZATION_TABLE


def is_prioritized(state: ServerState, table: str) -> bool:
    """Returns whether `table` is sampled by priority."""
    return state.prioritized and not is_read_once(state, table)


def describe_change(
    before: ServerState, now: ServerState, table: str, sequence_length: int
) -> str | None:
    """Says why `table` can no longer give the sequences that it gave, or returns None if it can.

    The length of the server's blocks does not count, as it does not show in a batch.
    """
    if table not in now.table_steps:
        return "replay.feed_normalization_table is now false"
    if now.longest_sequence < sequence_length:
        return (
            f"{config_key(table, 'sequence_length')} is now {now.longest_sequence}, "
            f"and the reader takes sequences of {sequence_length}"
        )
    if now.flow.is_queue != before.flow.is_queue:
        return f"{config_key(table, 'queue')} is now {str(now.flow.is_queue).lower()}"
    if (now.flow.slack_samples is None) != (before.flow.slack_samples is None):
        change = "unset" if now.flow.slack_samples is None else "set"
        return f"{config_key(table, 'samples_per_insert')} is now {change}"
    if is_read_once(now, table) != is_read_once(before, table):
        return f"{config_key(table, 'read_once')} is now {str(now.read_once).lower()}"
    if is_prioritized(now, table) != is_prioritized(before, table):
        return f"{config_key(table, 'prioritized')} is now {str(now.prioritized).lower()}"
    if before.block_format is None or now.block_format is None:
        return None
    if now.block_format.frame_stack != before.block_format.frame_stack:
        return (
            f"an observation is now a stack of {now.block_format.frame_stack} frames, "
            f"and was of {before.block_format.frame_stack}"
        )
    return before.block_format.layout.difference(now.block_format.layout)
