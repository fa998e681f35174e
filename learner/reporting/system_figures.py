"""Gathers the figures that the roles give Prometheus, so that TensorBoard can show them too."""

import collections
import contextlib
from collections.abc import Iterable

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_core.monitoring import figures

from ..coordination.coordinator import Coordinator


def collect(coordinator: Coordinator) -> dict[str, float]:
    """Returns the learner's, the servers' and the actors' figures, by TensorBoard tag.

    It blocks to ask each server about its tables, and leaves out one that does not answer.
    """
    found = coordinator.figures()
    servers = coordinator.servers
    with contextlib.suppress(Unavailable):
        for shard, tables in coordinator.shards.each(Connection.tables, servers).items():
            found += figures.of_server([servers[shard]], tables)
    for actor in coordinator.actors.values():
        found += figures.of_actor(actor.stats)
    return combine(found)


def combine(found: Iterable[figures.Figure]) -> dict[str, float]:
    """Returns one value for each tag: the sum over the shards, or the mean over the actors."""
    values_by_tag = collections.defaultdict(list)
    for figure in found:
        tag = figure.name.replace("_", "/", 1)  # TensorBoard groups by what is before the slash.
        if figure.table:
            tag += f"/{figure.table}"
        values_by_tag[tag].append(figure.value)
    combined = {}
    for tag, values in values_by_tag.items():
        total = sum(values)
        combined[tag] = total / len(values) if tag.startswith("actor/") else total
    return combined
