"""Checks that a process and a server belong to the same run."""

import logging

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import ServerState

_log = logging.getLogger("sluice")


class CompatibilityCheck:
    """Refuses a server whose environment, agent or rows differ, or that begins another run."""

    def __init__(
        self, address: str, settings: dict[str, str], layout: Layout, *, is_shard: bool = False
    ) -> None:
        """A shard may come back with a new folder, since the run goes on in the others."""
        self._is_shard = is_shard
        self._address = address
        self._settings = settings
        self._layout = layout
        self._first: ServerState | None = None
        self._checked_server_id: int | None = None

    def check(self, state: ServerState) -> None:
        if state.server_id == self._checked_server_id:
            return
        self._first = self._first or state
        if self._is_shard and state.run_id != self._first.run_id:
            _log.warning("The shard at %s has come back without its replay.", self._address)
            self._first = state
        if (difference := self._difference(state, self._first.run_id)) is not None:
            raise ConfigError(
                f"This process does not match the server at {self._address}: {difference}. "
                "Give every role the same config and environment."
            )
        self._checked_server_id = state.server_id

    def _difference(self, state: ServerState, run_id: str) -> str | None:
        if state.run_id != run_id:
            return f"run_id is {run_id} here, but the server now has {state.run_id}"
        if difference := first_difference(self._settings, state.settings, "on the server"):
            return difference
        return None if state.blocks is None else self._layout.difference(state.blocks.layout)


def first_difference(ours: dict[str, str], theirs: dict[str, str], where: str) -> str | None:
    """Of two results of `Config.settings`."""
    for key, value in ours.items():
        if (other := theirs.get(key, "not set")) != value:
            return f"{key} is {value} here, but {other} {where}"
    return None
