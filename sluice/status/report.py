"""What the servers say of a run, and the rates between two such readings."""

from collections.abc import Mapping
from typing import Any

from sluice_client.wire.state import LearnerState
from sluice_client.wire.tables import (
    CONTROL_TABLES,
    INBOX,
    NORMALIZATION_TABLE,
    SERVER_STATE,
    TRAINING_TABLE,
)

from . import bottleneck
from .reading import Reading

_SILENT_SECONDS = 1.9  # A learner writes twice a second.


def compare(before: Reading, now: Reading) -> dict[str, Any]:
    """The report on `now`. Its rates are None if `before` is the same reading."""
    shards = [_shard(now, address) for address in now.addresses]
    report = {
        "tables": _tables(before, now),
        "restoring": any(shard["state"] == "restoring" for shard in shards),
        "total_steps": now.total("total_steps"),
        "durable_steps": now.total("durable_steps"),
        "memory_bytes": now.total("memory_bytes"),
        "mean_return": now.learner and now.learner.mean_return,
        "shards": shards,
        "actors": _actors(before, now),
        "learner": now.learner and _learner(before.learner, now.learner, now.time - before.time),
    }
    read_once = any(server.read_once for server in now.servers.values())
    return report | {"bottleneck": bottleneck.find(report, read_once=read_once)}


def _shard(now: Reading, address: str) -> dict[str, Any]:
    tables, state = now.tables.get(address), "serving"
    if tables is None:
        state = "down"
    elif SERVER_STATE in tables and address not in now.servers:
        state = "restoring"
    inbox = (tables or {}).get(INBOX)
    return {"address": address, "state": state, "inbox_fill": inbox and inbox.size / inbox.max_size}


def _tables(before: Reading, now: Reading) -> dict[str, dict[str, Any]]:
    names = {name for tables in now.tables.values() for name in tables}
    if SERVER_STATE in names:
        names -= set(CONTROL_TABLES)
    seconds, report = now.time - before.time, {}
    for name in sorted(names):
        parts = {address: tables[name] for address, tables in now.tables.items() if name in tables}
        items = sum(table.size for table in parts.values())
        entry: dict[str, Any] = {"items": items, "steps": None, "bytes": None}
        entry["fill"] = items / sum(table.max_size for table in parts.values())
        if now.servers and name in (TRAINING_TABLE, NORMALIZATION_TABLE):
            entry["steps"] = sum(s.table_steps.get(name, 0) for s in now.servers.values())
            entry["bytes"] = sum(s.table_bytes.get(name, 0) for s in now.servers.values())
            entry["fill"] = entry["steps"] / (now.total("capacity_steps") or 1)
        for call in ("inserts", "samples"):
            counts = [
                [getattr(table.limiter, call).completed for table in (earlier[name], part)]
                for address, part in parts.items()
                if name in (earlier := before.tables.get(address, {}))
            ]
            made = sum(max(last - first, 0) for first, last in counts)
            entry[f"{call}_per_second"] = made / seconds if seconds else None
        report[name] = entry
    return report


def _actors(before: Reading, now: Reading) -> list[dict[str, Any]]:
    report, earlier = [], before.actors
    for key, actor in sorted(now.actors.items(), key=lambda entry: entry[1].name):
        stats = actor.stats
        change = _change(earlier[key].stats if key in earlier else {}, stats)
        seconds, version = change.get("clock_seconds"), stats.get("policy_version", -1)
        lag = None if now.learner is None or version < 0 else now.learner.policy_version - version
        report.append(
            {
                "name": actor.name,
                "envs": actor.envs,
                "steps": actor.steps,
                "steps_per_second": change.get("steps", 0) / seconds if seconds else None,
                "pending_items": stats.get("pending_items"),
                "flush_calls": stats.get("flush_calls"),
                "round_trip_seconds": stats.get("round_trip_seconds"),
                "policy_lag": lag and max(lag, 0),
                "last_seen_seconds": actor.silent_seconds,
                "time": _shares(change, ("environment", "policy", "flush", "waiting"), seconds),
            }
        )
    return report


def _learner(before: LearnerState | None, now: LearnerState, passed: float) -> dict[str, Any]:
    is_silent = before == now and now.status == "running" and passed >= _SILENT_SECONDS
    before = before if before is not None and before.learner_id == now.learner_id else now
    change = _change(before.stats, now.stats)
    seconds = sum(change.values())
    return {
        "status": "silent" if is_silent else now.status,
        **{name: getattr(now, name) for name in ("env_steps", "max_steps", "updates")},
        "stage": now.stage,
        "updates_per_second": (now.updates - before.updates) / seconds if seconds else None,
        "time": _shares(change, ("training", "waiting"), seconds),
    }


def _change(before: Mapping[str, float], now: Mapping[str, float]) -> dict[str, float]:
    return {name: now[name] - before[name] for name in now.keys() & before.keys()}


def _shares(
    change: Mapping[str, float], activities: tuple[str, ...], seconds: float | None
) -> dict[str, float] | None:
    if not seconds:
        return None
    found = (name for name in activities if f"{name}_seconds" in change)
    return {name: min(max(change[f"{name}_seconds"] / seconds, 0), 1) for name in found}
