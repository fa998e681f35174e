"""Asks a buffer's servers for the settings that some of a reader's arguments depend on."""

import threading
from collections.abc import Sequence

from sluice_client.errors import ConfigError
from sluice_client.network import control
from sluice_client.network.shards import Shards
from sluice_client.waiting import in_stoppable_thread
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import TRAINING_TABLE, config_key

from .episode_bounds import EpisodeLimit


def read_states(
    addresses: Sequence[str], buffer: str, timeout_seconds: float | None
) -> list[ServerState]:
    """Blocks until some shard is serving, and returns the buffer's state on each one that is."""

    def read(stop: threading.Event) -> list[ServerState]:
        with Shards(addresses, buffer) as shards:
            return list(control.await_shards(shards, timeout_seconds, stop).values())

    return in_stoppable_thread(read)


def episode_limit(states: list[ServerState], buffer: str, needed_by: str) -> EpisodeLimit:
    """Returns the buffer's least `max_episode_steps`, or raises `ConfigError` if it has none.

    `needed_by` is the argument that the error blames.
    """
    key = config_key(buffer, "max_episode_steps")
    steps = min(state.max_episode_steps or 0 for state in states)
    if steps:
        return EpisodeLimit(steps, key)
    advice = f"Set {key} on the server, to the steps of the longest episode."
    if buffer == TRAINING_TABLE:
        advice = "Use a named buffer, and set replay.buffers.NAME.max_episode_steps on the server."
    raise ConfigError(
        f"{needed_by} needs a buffer that keeps each episode together, and {buffer} does not. "
        + advice
    )


def check_newest(states: list[ServerState], buffer: str) -> None:
    """Raises `ConfigError` unless a reader can choose to draw only the buffer's newest steps."""
    for state in states:
        if state.read_once:
            key = config_key(buffer, "queue" if state.flow.is_queue else "read_once")
            raise ConfigError(
                f"newest cannot work with {key}, which gives each row out once, so the older rows "
                "would be lost. Leave newest out, or use a buffer that is read many times."
            )
