"""Chooses the shard that a user's writer writes to, and has all shards agree on their layout."""

import itertools
import os
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from sluice_client.errors import DataError, Unavailable, WaitTimeout
from sluice_client.network import asking, control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, in_stoppable_thread
from sluice_client.wire import commands
from sluice_client.wire.layout import Layout
from sluice_client.wire.message import encode_layout
from sluice_client.wire.state import ServerState

_Shard = TypeVar("_Shard")

_PROPOSAL_SECONDS = 10.0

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

    @property
    def is_prioritized(self) -> bool:
        """Whether the buffer draws by priority, by what its servers last said."""
        return any(state.prioritized for state in self._states.values())

    def choose(self) -> tuple[str, ServerState]:
        """Returns the address of the shard with the fewest writers, and the state to write by.

        That is the state of any shard that knows the buffer's layout, since all must have the same.
        It asks each server once, and if none answers it goes by what they last said.
        """
        states = in_stoppable_thread(lambda _: self._read_states()) or self._states
        self._states = states
        writer_counts = {address: len(state.live_writers) for address, state in states.items()}
        state = max(states.values(), key=lambda state: state.block_format is not None)
        return emptiest(writer_counts), state

    def agree_on_layout(self, layout: Layout) -> Layout:
        """Returns the buffer's layout. If it has none yet, this one is proposed to its servers.

        So writers that start together all learn the same, before any of them takes a row. If no
        server answers, it returns the given one. Raises `DataError` if a server cannot hold it.
        """
        return in_stoppable_thread(lambda stop: self._agree_on_layout(layout, stop))

    def _agree_on_layout(self, layout: Layout, stop: threading.Event) -> Layout:
        states = self._read_states()
        known = [state.block_format.layout for state in states.values() if state.block_format]
        agreed = known[0] if known else layout
        # Every writer asks the shards in the same order, so the first of them decides.
        for address, state in sorted(states.items(), key=lambda item: item[1].server_id):
            if state.block_format is None:
                with Connection(address, self._buffer) as shard, suppress(Unavailable, WaitTimeout):
                    agreed = _propose(shard, agreed, stop)
        return agreed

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


def _propose(shard: Connection, layout: Layout, stop: threading.Event) -> Layout:
    """Returns the layout that the shard has after it was offered this one."""
    what = f"the server at {shard.address} to take the layout of the first row"
    wait = Wait(what, timeout_seconds=_PROPOSAL_SECONDS, stop=stop)
    proposal = commands.ProposeLayout(commands.new_id(), encode_layout(layout))
    answer = asking.ask_buffer_once(shard, proposal, wait)
    if isinstance(answer, str):
        raise DataError(f"The server at {shard.address} cannot hold such rows: {answer}")
    state = control.read_server(shard)
    return layout if state is None or state.block_format is None else state.block_format.layout


def emptiest(writer_counts: Mapping[_Shard, int]) -> _Shard:
    """Returns the shard with the fewest writers.

    Writers that start together see the same counts. So ties go to each shard in turn, from a place
    that differs between processes, forked ones included.
    """
    fewest = min(writer_counts.values())
    tied = [shard for shard, count in writer_counts.items() if count == fewest]
    return tied[(next(_turns) + os.getpid()) % len(tied)]
