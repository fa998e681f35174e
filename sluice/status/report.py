"""Makes the report of `sluice status` from two readings: the state now, and the rates between.

The report is plain data, and its keys are those of `sluice status --json`.
"""

import json
from collections.abc import Mapping
from typing import Any

from sluice_client.wire.state import LearnerState, WriterState
from sluice_client.wire.tables import (
    NORMALIZATION_TABLE,
    TRAINING_TABLE,
    buffers_among,
    tables_of,
    tables_without_data,
)
from sluice_client.wire.tuning import FlushReport
from sluice_core.algorithms import registry

from . import bottleneck, buffers
from .reading import Reading

_SILENT_SECONDS = 1.9  # A learner publishes its state twice a second.
_ACTOR_ACTIVITIES = ("environment", "policy", "flush", "waiting")
_LEARNER_ACTIVITIES = ("training", "waiting")


def compare(before: Reading, now: Reading) -> dict[str, Any]:
    """Returns the report on the reading `now`, with rates measured since the reading `before`.

    With only one reading, pass it as both. Every rate in the report is then None.
    """
    shards = [_shard_entry(now, address) for address in now.addresses]
    learner = None
    mean_return = None
    if now.learner is not None:
        learner = _learner_entry(before.learner, now.learner, now.time - before.time)
        mean_return = now.learner.mean_return
    report = {
        "tables": {name: _table_entry(before, now, name) for name in _data_tables(now)},
        "buffers": buffers.entries(before, now),
        "weights": dict(sorted(now.weights.items())),
        "restoring": any(shard["state"] == "restoring" for shard in shards),
        "total_steps": now.total("total_steps"),
        "durable_steps": now.total("durable_steps"),
        "memory_bytes": now.memory_bytes,
        "mean_return": mean_return,
        "shards": shards,
        "actors": _actor_entries(before, now),
        "learner": learner,
    }
    read_once = any(server.read_once for server in now.servers.values())
    found = bottleneck.find(report, read_once=read_once, agent_keys=_agent_keys(now))
    return report | {"bottleneck": found}


def _agent_keys(now: Reading) -> tuple[str, ...]:
    """The config keys of the servers' algorithm, or none if it is not known here."""
    agent_types = {server.settings.get("agent.type") for server in now.servers.values()}
    for declaration in registry.registered():
        if json.dumps(declaration.__struct_config__.tag) in agent_types:
            return declaration.__struct_fields__
    return ()


def _shard_entry(now: Reading, address: str) -> dict[str, Any]:
    tables = now.tables.get(address)
    if tables is None:
        return {"address": address, "state": "down", "inbox_fill": None}
    names = buffers_among(tables)
    is_restoring = any(address not in now.buffers.get(name, {}) for name in names)
    inbox_names = {tables_of(name).inbox for name in names}
    inboxes = [table for name, table in tables.items() if name in inbox_names]
    return {
        "address": address,
        "state": "restoring" if is_restoring else "serving",
        "inbox_fill": max((inbox.size / inbox.max_size for inbox in inboxes), default=None),
    }


def _data_tables(now: Reading) -> list[str]:
    """The names of all tables but those through which Sluice's own parts talk to each other."""
    names = {name for tables in now.tables.values() for name in tables}
    return sorted(names - tables_without_data(names))


def _table_entry(before: Reading, now: Reading, name: str) -> dict[str, Any]:
    """One table's size and rates, summed over the shards."""
    parts = [tables[name] for tables in now.tables.values() if name in tables]
    items = sum(part.size for part in parts)
    fill = items / sum(part.max_size for part in parts)
    entry: dict[str, Any] = {"items": items, "steps": None, "bytes": None, "fill": fill}
    buffer = TRAINING_TABLE if name == NORMALIZATION_TABLE else name
    servers = now.buffers.get(buffer, {}).values()
    if servers:  # It is a table of blocks, whose capacity is in steps.
        entry["steps"] = sum(server.table_steps.get(name, 0) for server in servers)
        entry["bytes"] = sum(server.table_bytes.get(name, 0) for server in servers)
        entry["fill"] = entry["steps"] / sum(server.capacity_steps for server in servers)
    for call in ("inserts", "samples"):
        count = _calls_between(before, now, name, call)
        entry[f"{call}_per_second"] = _rate(count, now.time - before.time)
    return entry


def _calls_between(before: Reading, now: Reading, table_name: str, call: str) -> int:
    """How many "inserts" or "samples" a table completed, on the shards that both readings have."""
    count = 0
    for address, tables in now.tables.items():
        earlier_tables = before.tables.get(address, {})
        if table_name in tables and table_name in earlier_tables:
            first = getattr(earlier_tables[table_name].limiter, call).completed
            last = getattr(tables[table_name].limiter, call).completed
            count += max(last - first, 0)  # A server that has restarted counts from zero.
    return count


def _actor_entries(before: Reading, now: Reading) -> list[dict[str, Any]]:
    entries = []
    for buffer in now.buffers:
        earlier_actors = before.writers_of(buffer)
        for key, actor in now.writers_of(buffer).items():
            entry = _actor_entry(earlier_actors.get(key), actor, now.learner)
            entries.append(entry | {"buffer": buffer})
    return sorted(entries, key=lambda entry: entry["name"])


def _actor_entry(
    before: WriterState | None, now: WriterState, learner: LearnerState | None
) -> dict[str, Any]:
    increases = _increases({} if before is None else before.stats, now.stats)
    # An actor reports only now and then, so its rates go by its own clock.
    seconds = increases.get("clock_seconds")
    policy_version = now.stats.get("policy_version", -1)
    policy_lag = None
    if learner is not None and policy_version >= 0:
        policy_lag = max(learner.policy_version - policy_version, 0)
    flushing = FlushReport.from_stats(now.stats)
    return {
        "name": now.name,
        "envs": now.envs,
        "steps": now.steps,
        "steps_per_second": _rate(increases.get("steps", 0), seconds),
        "pending_items": now.stats.get("pending_items"),
        "flush_interval": None if flushing is None else flushing.flush_interval,
        "flush_calls": now.stats.get("flush_calls"),
        "round_trip_seconds": now.stats.get("round_trip_seconds"),
        "policy_lag": policy_lag,
        "last_seen_seconds": now.silent_seconds,
        "time": _time_shares(increases, _ACTOR_ACTIVITIES, seconds),
    }


def _learner_entry(
    before: LearnerState | None, now: LearnerState, elapsed_seconds: float
) -> dict[str, Any]:
    is_silent = before == now and now.status == "running" and elapsed_seconds >= _SILENT_SECONDS
    if before is None or before.learner_id != now.learner_id:
        before = now  # A new learner has no rates yet.
    increases = _increases(before.stats, now.stats)
    seconds = sum(increases.values())  # Its stats are only the times of its activities.
    return {
        "status": "silent" if is_silent else now.status,
        "env_steps": now.env_steps,
        "max_steps": now.max_steps,
        "updates": now.updates,
        "stage": now.stage,
        "updates_per_second": _rate(now.updates - before.updates, seconds),
        "time": _time_shares(increases, _LEARNER_ACTIVITIES, seconds),
    }


def _increases(before: Mapping[str, float], now: Mapping[str, float]) -> dict[str, float]:
    return {name: now[name] - before[name] for name in now.keys() & before.keys()}


def _rate(count: float, seconds: float | None) -> float | None:
    return count / seconds if seconds else None


def _time_shares(
    increases: Mapping[str, float], activities: tuple[str, ...], seconds: float | None
) -> dict[str, float] | None:
    """The share of `seconds`, from 0 to 1, that went to each activity that the role has timed."""
    if not seconds:
        return None
    shares = {}
    for activity in activities:
        spent = increases.get(f"{activity}_seconds")
        if spent is not None:
            shares[activity] = min(max(spent / seconds, 0), 1)
    return shares
