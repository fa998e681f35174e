"""The names of the Reverb tables that a Sluice server has."""

import re
from collections.abc import Collection
from typing import NamedTuple

# The queue through which messages of rows, commands and release 0.1's priorities reach the server.
INBOX = "inbox"

# Tables of one item, the latest record that the server or the learner has published.
SERVER_STATE = "server_state"
LEARNER_STATE = "learner_state"
POLICY = "policy"
EPISODE_LOG = "sluice_episode_log"
CONTROL_TABLES = (SERVER_STATE, LEARNER_STATE, POLICY, EPISODE_LOG)

# Tables of blocks. The second gives each block out once, for the statistics of normalizers.
TRAINING_TABLE = "training_table"
NORMALIZATION_TABLE = "normalization_table"

# Named weights: the queue of requests, the record of what is published, and the tables from which
# clients fetch. No buffer's name has a dot, so no buffer's tables can have these names.
WEIGHTS_INBOX = "sluice/weights.inbox"
WEIGHTS_STATE = "sluice/weights.state"
WEIGHTS_SLOTS = tuple(f"sluice/weights.{number}" for number in range(8))
WEIGHTS_TABLES = (WEIGHTS_INBOX, WEIGHTS_STATE, *WEIGHTS_SLOTS)

# The name of a buffer or of weights is also that of a folder or a file, and part of a config key.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")
NAME_RULE = "up to 64 letters, digits, underscores and dashes, with no dash at the start"

_STATE_OF_NAMED_BUFFER = re.compile(rf"sluice/({NAME.pattern})/state")


class BufferTables(NamedTuple):
    """The tables of one replay buffer. No two buffers share any, so none can hold up another.

    Attributes:
        blocks: Holds its rows, and has the buffer's own name.
        inbox: Takes its clients' messages.
        state: Has the latest `ServerState` that the server has published of it.
        episode_log: Has the results of its writers' episodes.
        priority_inbox: If it is prioritized, takes its readers' updates and questions.
        priority_replies: If it is prioritized, has the latest replies to those questions.
        newest_blocks: If it has `newest_steps`, shares the blocks that hold those.
    """

    blocks: str
    inbox: str
    state: str
    episode_log: str
    priority_inbox: str
    priority_replies: str
    newest_blocks: str


def tables_of(buffer: str) -> BufferTables:
    """Returns the names of the tables of the buffer with this name."""
    names = BufferTables(buffer, *(f"sluice/{buffer}/{role}" for role in BufferTables._fields[1:]))
    if buffer == TRAINING_TABLE:
        return names._replace(inbox=INBOX, state=SERVER_STATE, episode_log=EPISODE_LOG)
    return names


def config_key(table: str, setting: str) -> str:
    """Returns the config key of a setting of the buffer with this table, for a message to name."""
    if table in (TRAINING_TABLE, NORMALIZATION_TABLE):
        return f"replay.{setting}"
    return f"replay.buffers.{table}.{setting}"


def buffers_among(tables: Collection[str]) -> list[str]:
    """Returns the names of a server's buffers, given those of its tables."""
    matches = map(_STATE_OF_NAMED_BUFFER.fullmatch, tables)
    named = sorted(match[1] for match in matches if match)
    return [TRAINING_TABLE, *named] if SERVER_STATE in tables else named


def tables_without_data(tables: Collection[str]) -> set[str]:
    """Returns those of a server's tables that say nothing to someone who watches its replay."""
    hidden: set[str] = set()
    for buffer in buffers_among(tables):
        hidden.update(WEIGHTS_TABLES)
        own = tables_of(buffer)
        hidden.update([own.priority_inbox, own.priority_replies, own.newest_blocks])
        if buffer == TRAINING_TABLE:
            hidden.update(CONTROL_TABLES)
        else:
            hidden.update([own.inbox, own.state, own.episode_log])
    return hidden
