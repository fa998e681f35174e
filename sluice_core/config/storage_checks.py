"""Refuses `storage: disk` for buffers that cannot be kept there."""

from sluice_core.validation import bad_keys

from .schema import Config

_READ_ONCE = "gives each row out once, and the disk holds only buffers that are sampled many times"


def check(config: Config) -> None:
    """Raises `BadKey` for the first buffer on disk whose other settings rule that out."""
    replay = config.replay
    unsaved = {"replay.save is false, so nothing is written to the disk": replay.save is False}
    if replay.storage == "disk":
        conflicts = {
            f"replay.read_once, as any on-policy agent, {_READ_ONCE}": config.read_once,
            f"normalization_table is fed, which {_READ_ONCE}": config.feeds_normalization_table,
        }
        _refuse_first("replay.storage", unsaved | conflicts)
    for name, buffer in replay.buffers.items():
        if buffer.storage == "disk":
            conflicts = {
                f"a queue {_READ_ONCE}": buffer.queue,
                f"read_once {_READ_ONCE}": buffer.read_once,
            }
            _refuse_first(f"replay.buffers.{name}.storage", unsaved | conflicts)


def _refuse_first(key: str, conflicts: dict[str, bool]) -> None:
    for reason, holds in conflicts.items():
        if holds:
            raise bad_keys(f"{key} is disk, but {reason}. Remove one of the two.", key)
