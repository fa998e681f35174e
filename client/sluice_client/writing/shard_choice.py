"""Chooses the shard that a user's writer writes to, among servers that share a replay buffer."""

import itertools
import os
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from sluice_client.errors import Unavailable
from sluice_client.network import control
from sluice_client.network.shards import Shards
from sluice_client.waiting import in_stoppable_thread
from sluice_client.wire.state import ServerState

_Shard = TypeVar("_Shard")

_turns = itertools.count(secrets.randbits(32))


class ShardChoice:
    """Knows the state of a buffer on each of its servers, of which there may be just one.

    Making one blocks until some server is serving. It keeps no connection, so it is safe to fork.

    Raises:
        ConfigError: A server has no such buffer, or the servers cannot share one.
        WaitTimeout: None answered for `timeout_seconds`.
    """

    def __init__(
        self, addresses: Sequence[str], buffer: str, timeout_seconds: float | None
    ) -> None:
        self._addresses = addresses
        self._buffer = buffer
        self._states = in_stoppable_thread(lambda stop: self._await_states(timeout_seconds, stop))

    def choose(self) -> tuple[str, ServerState]:
        """Returns the address of the shard with the fewest writers, and the state to write by.

        That is the state of any shard that knows the buffer's layout, since all must have the same.
        It asks each server once, and if none answers it goes by what they last said.
        """
        states = in_stoppable_thread(lambda _: self._read_states()) or self._states
        writer_counts = {address: len(state.live_writers) for address, state in states.items()}
        state = max(states.values(), key=lambda state: state.block_format is not None)
        return emptiest(writer_counts), state

    def _await_states(
        self, timeout_seconds: float | None, stop: threading.Event
    ) -> dict[str, ServerState]:
        with Shards(self._addresses, self._buffer, quiet=True) as shards:
            states = control.await_shards(shards, timeout_seconds, stop)
        return {shard.address: state for shard, state in states.items()}

    def _read_states(self) -> dict[str, ServerState]:
        with Shards(self._addresses, self._buffer) as shards, suppress(Unavailable):
            states = shards.each(control.read_server)
            return {shard.address: state for shard, state in states.items() if state is not None}
        return {}


def emptiest(writer_counts: Mapping[_Shard, int]) -> _Shard:
    """Returns the shard with the fewest writers.

    Writers that start together see the same counts. So ties go to each shard in turn, from a place
    that differs between processes, forked ones included.
    """
    fewest = min(writer_counts.values())
    tied = [shard for shard, count in writer_counts.items() if count == fewest]
    return tied[(next(_turns) + os.getpid()) % len(tied)]
