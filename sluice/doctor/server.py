"""Checks a replay server one layer at a time: its name, its port, Reverb, and then its run."""

import socket

from sluice_client.errors import SluiceError, Unavailable
from sluice_client.network import control
from sluice_client.network.addresses import parse_address
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.tls.failures import HandshakeRefused
from sluice_client.wire.tables import SERVER_STATE
from sluice_core.config import settings
from sluice_core.envs.task import Task

from .finding import Finding

_CONNECT_SECONDS = 5.0


def examine(address: str, task: Task | None) -> Finding:
    """Reports the first layer at which the server fails, or that it is serving.

    With a `task`, the server must also have that task's config and rows. This blocks for some
    seconds if the server does not answer.
    """

    def fault(detail: str, fix: str) -> Finding:
        return Finding("server", "fault", f"{address}: {detail}", fix)

    host, port, _ = parse_address(address)
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (socket.gaierror, UnicodeError):
        return fault("the name does not resolve.", "Check its spelling, or give an IP address.")
    except ConnectionRefusedError:
        return fault(
            "nothing listens on that port.",
            "Start the server, and check its --port. On another host it needs --listen=all.",
        )
    except OSError as error:
        return fault(
            f"cannot connect ({error.strerror or error}).",
            "Check that the host is up, and the firewall or NetworkPolicy between.",
        )
    try:
        with Connection(address) as connection:
            return _examine_run(connection, task)
    except HandshakeRefused as error:
        return fault(str(error), "See Mutual TLS in docs/security.md.")
    except Unavailable:
        return fault(
            "the port is open, but Reverb does not answer on it.",
            "Check the port. Behind a TLS tunnel, see its log for a refused certificate.",
        )
    except SluiceError as error:
        return fault(str(error), "Start this role and the server from one release and config.")


def _examine_run(connection: Connection, task: Task | None) -> Finding:
    """Reports on a server whose port is open. Raises `SluiceError` if it does not fit the task."""
    address = connection.address
    if task is None and SERVER_STATE not in connection.tables():
        return Finding("server", "ok", f"{address} is serving plain tables.")
    state = control.read_server(connection)
    if state is None:
        return Finding("server", "warning", f"{address} is restoring its replay.", "Wait for it.")
    if task is not None:
        shared_settings = settings.of_learner_and_server(task.config)
        CompatibilityCheck(address, shared_settings, task.layout).check(state)
    if state.stopping:
        return Finding("server", "warning", f"{address} is stopping.", "Start it again.")
    detail = f"{address} is serving, and has had {state.total_steps:,} steps."
    return Finding("server", "ok", detail)
