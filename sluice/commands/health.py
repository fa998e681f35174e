"""`sluice health`, the check that a container engine repeats to see whether a server is serving."""

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.wire.tables import SERVER_STATE
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest

_DEFAULT_ADDRESS = "127.0.0.1:8008"
_UNHEALTHY = 1  # Docker knows no other exit code for it.


def _define(flags: Flags) -> None:
    flags.add(
        "server_address",
        flag_types.address,
        f"One server, as HOST:PORT (default {_DEFAULT_ADDRESS}).",
        default=_DEFAULT_ADDRESS,
    )


def _run(flags: Flags, stop: StopRequest) -> int:
    with Connection(flags.server_address) as connection:
        problem = _find_problem(connection)
    if problem:
        print(problem)
        return _UNHEALTHY
    print(f"The server at {flags.server_address} is serving.")
    return 0


def _find_problem(connection: Connection) -> str | None:
    """Returns why the server is not serving, or None if it is."""
    try:
        if SERVER_STATE not in connection.tables():
            return None  # It has only plain tables, which are restored before the port opens.
        state = control.read_server(connection)
    except SluiceError as error:
        return str(error)
    if state is None:
        return f"The server at {connection.address} is restoring its replay."
    if state.stopping:
        return f"The server at {connection.address} is stopping."
    return None


COMMAND = cli.Command(
    "Exits 0 if a server has restored its replay and is serving.",
    _define,
    _run,
    saves_at_stop=False,
)
