"""`sluice health`: the check that container engines repeat."""

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.addresses import check_address
from sluice_client.network.connection import Connection
from sluice_client.wire.tables import SERVER_STATE
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest

_DEFAULT_ADDRESS = "127.0.0.1:8008"


def _define(flags: cli.Flags) -> None:
    flags.add_text("server_address", f"One server, as HOST:PORT (default {_DEFAULT_ADDRESS}).")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    address = flags.server_address or _DEFAULT_ADDRESS
    check_address(address)
    with Connection(address) as connection:
        problem = _problem(connection)
    print(problem or f"The server at {address} is serving.")
    return 1 if problem else 0  # Docker knows no other code for "unhealthy".


def _problem(connection: Connection) -> str | None:
    try:
        if SERVER_STATE not in connection.tables():
            return None  # Plain tables are restored before the port opens.
        state = control.read_server(connection)
    except SluiceError as error:
        return str(error)
    if state is None:
        return f"The server at {connection.address} is restoring its replay."
    return f"The server at {connection.address} is stopping." if state.stopping else None


COMMAND = cli.Command("Exits 0 if a server has restored its replay and is serving.", _define, _run)
