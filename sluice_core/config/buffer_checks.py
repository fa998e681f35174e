"""Refuses named buffers whose names clash, or whose settings would deadlock or be ignored."""

from sluice_client.wire import tables
from sluice_core.validation import bad_keys, check_not_larger

from .schema import BufferConfig, ReplayConfig

MOST_BUFFERS = 64  # Each has its own threads in the server.

_OWN_TABLES = (tables.INBOX, tables.NORMALIZATION_TABLE, *tables.CONTROL_TABLES)


def check(replay: ReplayConfig) -> None:
    """Raises `BadKey` for the first entry of `replay.buffers` that cannot work."""
    if len(replay.buffers) > MOST_BUFFERS:
        raise bad_keys(
            f"replay.buffers has {len(replay.buffers)} buffers, and the limit is {MOST_BUFFERS}. "
            "Put the others on another server.",
            "replay.buffers",
        )
    for name, buffer in replay.buffers.items():
        key = f"replay.buffers.{name}"
        _check_name(key, name, replay)
        _check_sizes(key, buffer)
        _check_combinations(key, buffer)


def _check_name(key: str, name: str, replay: ReplayConfig) -> None:
    if not tables.NAME.fullmatch(name):
        raise bad_keys(f"{key} needs a name of {tables.NAME_RULE}. Rename it.", key)
    if name == tables.TRAINING_TABLE:
        raise bad_keys(f"{key} is set by the keys of replay itself. Move its keys there.", key)
    if name in _OWN_TABLES:
        raise bad_keys(f"{key} has a name that Sluice's own tables need. Rename it.", key)
    if not replay.tables.keys().isdisjoint(tables.tables_of(name)):
        raise bad_keys(f"{key} needs a name that one of replay.tables has. Rename either.", key)


def _check_sizes(key: str, buffer: BufferConfig) -> None:
    capacity = (f"{key}.capacity_steps", buffer.capacity_steps)
    sequence_length = (f"{key}.sequence_length", buffer.sequence_length)
    warmup = (f"{key}.warmup_steps", buffer.warmup_steps)
    check_not_larger(sequence_length, capacity, consequence="no sequence would fit")
    check_not_larger(warmup, capacity, consequence="readers would wait for ever")
    if buffer.max_episode_steps is not None:
        episode = (f"{key}.max_episode_steps", buffer.max_episode_steps)
        check_not_larger(episode, capacity, consequence="such an episode would not fit")
    if buffer.newest_steps is not None:
        newest = (f"{key}.newest_steps", buffer.newest_steps)
        check_not_larger(newest, capacity, consequence="some of those steps would be gone")


def _check_combinations(key: str, buffer: BufferConfig) -> None:
    if buffer.slack_samples is not None and buffer.samples_per_insert is None:
        raise bad_keys(
            f"{key}.slack_samples has no effect without samples_per_insert. Add that, or remove "
            "this.",
            f"{key}.slack_samples",
        )
    if not (buffer.queue or buffer.read_once):
        return
    conflicts = {
        "prioritized": (buffer.prioritized, "its rows come in order, and not by priority"),
        "warmup_steps": (buffer.warmup_steps > 1, "readers would wait for ever for its last rows"),
        "newest_steps": (buffer.newest_steps is not None, "no reader may pass over older rows"),
        "samples_per_insert": (
            buffer.samples_per_insert is not None,
            "any other ratio would hold one side back for ever",
        ),
    }
    reason_key = "queue" if buffer.queue else "read_once"
    for name, (is_set, consequence) in conflicts.items():
        if is_set:
            raise bad_keys(
                f"{key}.{name} cannot work with {reason_key}, which gives each row out once, so "
                f"{consequence}. Remove one of the two.",
                f"{key}.{name}",
            )
