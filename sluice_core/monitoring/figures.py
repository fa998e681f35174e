"""The numbers that each role reports, under the names that Prometheus and TensorBoard show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sluice_client.wire.state import LearnerState, ServerState, live_writers_of
from sluice_client.wire.tables import tables_without_data

# Every figure that is reported, with its help text for Prometheus.
# A name that ends in _total only ever rises while its process lives.
MEANINGS = {
    "server_steps_total": "Steps that have reached the server.",
    "server_durable_steps_total": "Steps that the journal has synced.",
    "server_actors": "Live actors.",
    "server_memory_bytes": "Resident memory of the server.",
    "table_steps": "Steps in a block table.",
    "table_bytes": "Bytes of a block table, as compressed in memory.",
    "table_items": "Items in a table.",
    "table_inserts_total": "Items inserted.",
    "table_samples_total": "Items sampled.",
    "actor_steps_total": "Steps flushed.",
    "actor_pending_items": "Flushes that the server has not yet confirmed.",
    "actor_flush_calls": "Calls in the latest flush.",
    "actor_round_trip_seconds": "A round trip to the server.",
    "actor_policy_version": "The version of the policy in use.",
    "actor_environment_seconds_total": "Time in environments.",
    "actor_policy_seconds_total": "Time in the policy.",
    "actor_flush_seconds_total": "Time in flushes, and waiting for room to send them.",
    "actor_waiting_seconds_total": "Time fetching policies and waiting for the learner's grant.",
    "learner_steps_total": "Steps of the run.",
    "learner_updates_total": "Updates of the run.",
    "learner_policy_version": "The version of the policy published.",
    "learner_mean_return": "The training curve's latest value.",
    "learner_training_seconds_total": "Time in updates, checks and saves.",
    "learner_waiting_seconds_total": "Time waiting for data.",
}


class Figure(NamedTuple):
    """One reported number: its name in `MEANINGS`, and the table that it describes, if any."""

    name: str
    value: float
    table: str | None = None


def of_server(states: Sequence[ServerState], tables: Mapping[str, Any]) -> list[Figure]:
    """The figures of a replay server and of its tables.

    Args:
        states: The state of each of its buffers. With only plain Reverb tables, it has none.
        tables: Reverb's information on each table, as `Connection.tables` gives it.
    """
    figures = []
    hidden = tables_without_data(tables)
    for name, table in tables.items():
        if name in hidden:
            continue
        figures += [
            Figure("table_items", table.size, name),
            Figure("table_inserts_total", table.limiter.inserts.completed, name),
            Figure("table_samples_total", table.limiter.samples.completed, name),
        ]
    if states:
        figures += [
            Figure("server_steps_total", sum(state.total_steps for state in states)),
            Figure("server_durable_steps_total", sum(state.durable_steps for state in states)),
            Figure("server_actors", len(live_writers_of(states))),
            Figure("server_memory_bytes", states[0].memory_bytes),
        ]
    for state in states:
        figures += [Figure("table_steps", steps, name) for name, steps in state.table_steps.items()]
        figures += [Figure("table_bytes", size, name) for name, size in state.table_bytes.items()]
    return figures


def of_actor(stats: Mapping[str, float]) -> list[Figure]:
    """The figures of an actor, from the stats that it sends to its server."""
    return _listed_figures("actor", stats)


def of_learner(state: LearnerState) -> list[Figure]:
    """The figures of a learner, from the state that it publishes."""
    values = {
        "steps": state.env_steps,
        "updates": state.updates,
        "policy_version": state.policy_version,
        "mean_return": state.mean_return,
    }
    return _listed_figures("learner", {**values, **state.stats})


def _listed_figures(role: str, values: Mapping[str, float | None]) -> list[Figure]:
    """A figure for each value that `MEANINGS` lists, as `ROLE_KEY` or as `ROLE_KEY_total`."""
    figures = []
    for key, value in values.items():
        for name in (f"{role}_{key}", f"{role}_{key}_total"):
            if name in MEANINGS and value is not None:
                figures.append(Figure(name, value))
    return figures
