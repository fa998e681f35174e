"""Checks, from the states that servers publish, that processes belong to the same run."""

import itertools
import logging
from collections.abc import Mapping

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import ServerState

_log = logging.getLogger("sluice")

# A server of release 0.1 does not publish these, so they are compared only where they are there.
_OPTIONAL_SETTINGS = ("agent.rollout_steps", "replay.sequence_length")


class CompatibilityCheck:
    """Refuses a server whose settings or rows differ from this process's, or that changes its run.

    Args:
        address: The server's address, for messages.
        settings: The config values that the server must share, by key.
        layout: The rows that this process writes or reads.
        is_shard: Let the server come back with a new run folder, as the run goes on in the others.
    """

    def __init__(
        self, address: str, settings: dict[str, str], layout: Layout, *, is_shard: bool = False
    ) -> None:
        self._address = address
        self._settings = settings
        self._layout = layout
        self._is_shard = is_shard
        self._run_id: str | None = None  # The run that the server had when it was first seen.
        self._checked_server_id: int | None = None

    def check(self, state: ServerState) -> None:
        """Raises `ConfigError` if the server does not match. Call it with every state that is read.

        Once a server has passed, it is not compared again until it restarts.
        """
        if state.server_id == self._checked_server_id:
            return
        if self._run_id is None:
            self._run_id = state.run_id
        if self._is_shard and state.run_id != self._run_id:
            _log.warning("The shard at %s has come back without its replay.", self._address)
            self._run_id = state.run_id
        difference = self._difference(state)
        if difference is not None:
            raise ConfigError(
                f"This process does not match the server at {self._address}: {difference}. "
                "Give every role the same config and environment."
            )
        self._checked_server_id = state.server_id

    def _difference(self, state: ServerState) -> str | None:
        if state.run_id != self._run_id:
            return f"run_id is {self._run_id} here, but the server now has {state.run_id}"
        comparable = {
            key: value
            for key, value in self._settings.items()
            if key in state.settings or key not in _OPTIONAL_SETTINGS
        }
        difference = first_difference(comparable, state.settings, "on the server")
        if difference is None and state.block_format is not None:
            return self._layout.difference(state.block_format.layout)
        return difference


def first_difference(ours: dict[str, str], theirs: dict[str, str], where: str) -> str | None:
    """Describes the first of our settings that `theirs` lacks or gives another value, if any.

    `where` tells the user where `theirs` was found, such as "on the server".
    """
    for key, our_value in ours.items():
        their_value = theirs.get(key, "not set")
        if their_value != our_value:
            return f"{key} is {our_value} here, but {their_value} {where}"
    return None


def check_shards(states: Mapping[str, ServerState]) -> None:
    """Raises `ConfigError` unless these servers, given by address, can hold parts of one replay."""
    for (address, state), (other_address, other) in itertools.combinations(states.items(), 2):
        both = f"{address} and {other_address}"
        # A server with no run folder has an empty run id.
        share_a_replay = state.run_id != "" and state.run_id == other.run_id
        if state.server_id == other.server_id or share_a_replay:
            raise ConfigError(f"{both} are one server, or have one replay. Give each shard once.")
        if _tables_differ(state, other):
            raise ConfigError(f"{both} hold other blocks. Give every shard the same config.")


def _tables_differ(first: ServerState, second: ServerState) -> bool:
    if first.block_format is None or second.block_format is None:
        return False
    return (
        first.block_format != second.block_format
        or first.read_once != second.read_once
        or first.prioritized != second.prioritized
    )
