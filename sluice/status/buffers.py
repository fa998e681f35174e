"""Describes each replay buffer of a run for `sluice status`, with whoever it is making wait."""

from collections.abc import Collection
from typing import Any

from sluice_client.wire.state import ServerState, live_writers_of

from .reading import Reading


def entries(before: Reading, now: Reading) -> dict[str, dict[str, Any]]:
    """Returns each buffer's figures, summed over the shards, by its name."""
    return {name: _entry(before, now, name) for name in now.buffers}


def _entry(before: Reading, now: Reading, name: str) -> dict[str, Any]:
    states = now.buffers[name].values()
    seconds = now.time - before.time
    new_steps = _steps_between(before.buffers.get(name, {}), now.buffers[name])
    return {
        "steps": sum(state.table_steps.get(name, 0) for state in states),
        "capacity_steps": sum(state.capacity_steps for state in states),
        "bytes": sum(state.table_bytes.get(name, 0) for state in states),
        "total_steps": sum(state.total_steps for state in states),
        "durable_steps": sum(state.durable_steps for state in states),
        "steps_per_second": new_steps / seconds if seconds else None,
        "writers": len(live_writers_of(states)),
        "writers_held_by": _what_holds_writers(states),
        "readers_held_by": _what_holds_readers(name, states),
    }


def _steps_between(before: dict[str, ServerState], now: dict[str, ServerState]) -> int:
    """The steps that arrived at the shards that answered both times, with no restart between."""
    return sum(
        state.total_steps - before[address].total_steps
        for address, state in now.items()
        if address in before and before[address].server_id == state.server_id
    )


def _what_holds_writers(states: Collection[ServerState]) -> str | None:
    """The buffer's setting on account of which some shard takes no rows now, if any."""
    for state in states:
        if state.flow.room_steps == 0:
            return "queue" if state.flow.is_queue else "samples_per_insert"
    return None


def _what_holds_readers(name: str, states: Collection[ServerState]) -> str | None:
    """The buffer's setting on account of which some shard gives no samples now, if any."""
    for state in states:
        flow = state.flow
        if flow.warmup_steps > 1 and state.table_steps.get(name, 0) < flow.warmup_steps:
            return "warmup_steps"
        if not flow.has_samples:
            return "samples_per_insert"
    return None
