"""Reads every step that a server serves, by drawing blocks until it has seen them all."""

from sluice_client.network.connection import Connection
from sluice_client.reading import decoding
from sluice_client.wire.blocks import CONTEXT, KIND
from sluice_client.wire.layout import RowKind
from sluice_client.wire.tables import TRAINING_TABLE
from tests.support import processes
from tests.support.processes import until

_DRAWS_AT_ONCE = 2000
_TIMEOUT_SECONDS = 60


def steps(address):
    """The stream and the number of each step, as often as it is held. Nobody may be writing."""
    chunks = {}

    def state_once_all_are_seen():
        for item in connection.take_draws(
            TRAINING_TABLE, _DRAWS_AT_ONCE, skipped=stale_draws, timeout_seconds=_TIMEOUT_SECONDS
        ):
            chunks[item.chunk.key] = item.chunk
        server, _ = processes.states(address)  # A damaged block leaves it when it is drawn.
        return server if len(chunks) >= server.contents.blocks else None

    server = until(lambda: processes.states(address)[0], "the server")
    stale_draws = server.contents.draws_ahead or 0  # They may be of blocks that were replaced.
    with Connection(address) as connection:
        server = until(state_once_all_are_seen, "every block to be drawn")
    columns = decoding.decode(server.block_format, list(chunks.values()))
    observations = columns["observation"][(columns[KIND] == RowKind.STEP) & ~columns[CONTEXT]]
    assert server.table_steps[TRAINING_TABLE] == len(observations), "the server's count is wrong"
    return [(int(stream), int(number)) for stream, number in observations[:, :2].tolist()]
