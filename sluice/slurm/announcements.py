"""The line with which each server's task tells the batch step where its server will listen."""

from typing import NamedTuple

_MARK = "server"


class _Announcement(NamedTuple):
    shard: int
    shard_count: int
    address: str


def announcement(shard: int, shard_count: int, address: str) -> str:
    """Returns the line that a server's task prints, without its line break."""
    return f"{_MARK} {shard} {shard_count} {address}"


def announced_addresses(output: str) -> list[str] | None:
    """Returns the shards' addresses in their order, or None until all of them are in `output`.

    `output` is what the servers' tasks have printed so far, which may end in the middle of a line.
    """
    *whole_lines, _unfinished = output.split("\n")
    found = []
    for line in whole_lines:
        match line.split():
            case [mark, shard, shard_count, address] if mark == _MARK:
                found.append(_Announcement(int(shard), int(shard_count), address))
    if not found or len(found) != found[0].shard_count:
        return None
    return [entry.address for entry in sorted(found)]
