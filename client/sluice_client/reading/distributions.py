"""The two distributions that windows are drawn from: uniform, and by their steps' priorities.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows in one.
A table may be spread over several servers, its shards. Each window has a *mass*, in proportion to
which it is to be drawn.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.network.connection import Connection
from sluice_client.wire.priority_exchange import UNKNOWN_BLOCK, Reply, Totals
from sluice_client.wire.state import Contents, ServerState

from .block_drawer import DrawnBlocks
from .priority_client import NO_BLOCKS, BlockQuery, PriorityClient

# The keys of a uniform buffer are negative, so that no prioritized one takes them for its own.
_LEAST_UNIFORM_KEY = -(1 << 62)
_UNIFORM_KEY_RANGE = 1 << 61
# The draws of one fetch cannot follow the updates that they lead to. So they stay under this share
# of the effective number of steps, and few are drawn again for a priority that they have lost.
_MOST_SHARE_OF_EFFECTIVE_STEPS = 1 / 4
_LEAST_SHARD_MASS = 1e-30


class RowMasses(NamedTuple):
    """The masses and keys of the rows of some drawn blocks, and figures for their whole table.

    Attributes:
        masses: As [blocks, rows], the mass of a window that starts at each row.
        keys: As [blocks, rows], the key of each row.
        total_mass: About that of the whole table, up to a factor that changes slowly.
        totals: Those of all the shards together, if the table is prioritized.
        most_draws: How many windows may be drawn before the masses are too stale.
    """

    masses: np.ndarray
    keys: np.ndarray
    total_mass: float
    totals: Totals | None = None
    most_draws: float = math.inf


class ShardTable(NamedTuple):
    """The table that one shard's blocks are to be drawn from.

    Attributes:
        name: Its name on the server.
        blocks: How many blocks it holds.
        steps: About how many steps those have.
        mass: Theirs in all, by which the shards share the draws.
    """

    name: str
    blocks: int
    steps: int
    mass: float


class Distribution(Protocol):
    """Says how likely each window of a buffer is. It is for one thread at a time.

    Both methods may wait for the shards, and raise `Unavailable` if none answers.

    Attributes:
        is_prioritized: Whether the servers draw blocks by priority, and windows differ in mass.
    """

    is_prioritized: bool

    def tables(
        self, states: Mapping[Connection, ServerState], newest: float
    ) -> dict[Connection, ShardTable]:
        """Begins a fetch from the shards in these states, for so many of each one's newest rows."""

    def row_masses(self, blocks: DrawnBlocks, starts: np.ndarray) -> RowMasses:
        """Ends that fetch, given its blocks and where in them the reader's windows start."""


class Uniform:
    """The `Distribution` in which all windows are equally likely."""

    is_prioritized = False

    def __init__(self) -> None:
        self._first_keys: dict[Connection, int] = {}
        self._block_count = 0

    def tables(
        self, states: Mapping[Connection, ServerState], newest: float
    ) -> dict[Connection, ShardTable]:
        """Chooses a shard's table of its newest blocks if that has enough, or else its main one."""
        tables = {}
        for shard, state in states.items():
            table = _whole_buffer(shard, state)
            contents = contents_of(state)
            if newest <= contents.newest_steps < table.steps:
                blocks = contents.newest_blocks
                name = shard.buffer_tables.newest_blocks
                table = ShardTable(name, blocks, contents.newest_steps, mass=blocks)
            tables[shard] = table
            self._first_keys[shard] = _LEAST_UNIFORM_KEY + state.server_id % _UNIFORM_KEY_RANGE
        self._block_count = sum(table.blocks for table in tables.values())
        return tables

    def row_masses(self, blocks: DrawnBlocks, starts: np.ndarray) -> RowMasses:
        """Gives every row the mass 1, and a key that counts up with its arrival."""
        keys = blocks.arrivals.copy()
        for shard, own in blocks.by_shard.items():
            keys[own] += self._first_keys[shard]
        return RowMasses(np.ones(keys.shape), keys, total_mass=self._block_count)


class Prioritized:
    """The `Distribution` in which a window's mass is its first row's priority, to some power.

    It asks the servers twice in each fetch. The first answer shows that they have applied all of
    this reader's updates, and gives their totals. The second has the drawn blocks' priorities.

    Args:
        client: Asks the servers.
        context: The context rows of a block, which come before the rows that it owns.
    """

    is_prioritized = True

    def __init__(self, client: PriorityClient, context: int) -> None:
        self._client = client
        self._context = context
        self._totals: dict[Connection, Totals] = {}

    def tables(
        self, states: Mapping[Connection, ServerState], newest: float
    ) -> dict[Connection, ShardTable]:
        """Chooses each shard's main table, as only that is drawn from by priority."""
        replies = self._client.ask(dict.fromkeys(states, NO_BLOCKS))
        self._totals = {shard: reply.totals for shard, reply in replies.items()}
        tables = {shard: _whole_buffer(shard, states[shard]) for shard in replies}
        for shard, totals in self._totals.items():
            if tables[shard].blocks:  # Its sum is 0 if no reader has found a sequence there.
                tables[shard] = tables[shard]._replace(mass=max(totals.sum, _LEAST_SHARD_MASS))
        return tables

    def row_masses(self, blocks: DrawnBlocks, starts: np.ndarray) -> RowMasses:
        """Gives no mass to a block that has been evicted, or whose shard no longer answers."""
        shape = blocks.arrivals.shape
        is_start = np.zeros(shape, bool)
        is_start.flat[starts] = True
        first_arrivals = blocks.arrivals[:, self._context]
        queries = {
            shard: BlockQuery(first_arrivals[own], blocks.keys[own], is_start[own])
            for shard, own in blocks.by_shard.items()
        }
        masses = np.zeros(shape)
        keys = np.zeros(shape, np.int64)
        for shard, reply in self._client.ask(queries).items():
            own = blocks.by_shard[shard]
            masses[own] = _masses(reply)
            keys[own] = reply.first_keys[:, None] + np.arange(shape[1])
            self._totals[shard] = reply.totals
        totals = _of_all_shards(list(self._totals.values()))
        if not totals.sum:
            return RowMasses(np.zeros(shape), keys, total_mass=0)
        most_draws = _MOST_SHARE_OF_EFFECTIVE_STEPS * totals.sum**2 / totals.sum_of_squares
        return RowMasses(masses, keys, totals.sum, totals, most_draws)


def contents_of(state: ServerState) -> Contents:
    """Returns what a server says of its blocks. Raises `ConfigError` if it is too old to say."""
    if state.contents is None:
        raise ConfigError(
            "The server runs release 0.1, whose blocks this reader cannot sample. Upgrade it: "
            "it keeps its saved replay, and readers of that release can still use it."
        )
    return state.contents


def _whole_buffer(shard: Connection, state: ServerState) -> ShardTable:
    name = shard.buffer_tables.blocks
    blocks = contents_of(state).blocks
    return ShardTable(name, blocks, state.table_steps[name], mass=blocks)


def _of_all_shards(shard_totals: list[Totals]) -> Totals:
    _, *sums = np.sum(shard_totals, axis=0)
    return Totals(shard_totals[0].exponent, *sums)


def _masses(reply: Reply) -> np.ndarray:
    is_known = reply.first_keys != UNKNOWN_BLOCK
    return reply.priorities.astype(np.float64) ** reply.totals.exponent * is_known[:, None]
