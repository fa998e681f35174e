"""Real certificates from docker/tls/setup, and a real stunnel on loopback."""

import contextlib
import shutil
import subprocess

import psutil
import pytest

from tests.support.processes import ROOT, Process, until

STUNNEL = shutil.which("stunnel4") or shutil.which("stunnel")


def make_folders(folder, host="localhost"):
    """Runs docker/tls/setup for one host. Returns the server's folder and the client's."""
    if shutil.which("openssl") is None:
        pytest.skip("needs openssl")
    subprocess.run([ROOT / "docker/tls/setup", folder, host], check=True, capture_output=True)
    return folder / f"server-{host}", folder / "client"


@contextlib.contextmanager
def stunnel(server_folder, port, server_address):
    """Runs a server's stunnel as its folder says, except for the two addresses."""
    if STUNNEL is None:
        pytest.skip("needs stunnel")
    settings = (server_folder / "stunnel.conf").read_text()
    settings = settings.replace("connect = 127.0.0.1:8008", f"connect = {server_address}")
    settings = settings.replace("accept = 8443", f"accept = 127.0.0.1:{port}")
    (server_folder / f"{port}.conf").write_text(settings)
    with Process(STUNNEL, f"{port}.conf", cwd=server_folder) as process:
        until(lambda: _listens(process), "stunnel to listen")
        yield process


def _listens(process):
    assert process.popen.poll() is None, process.output
    connections = psutil.Process(process.pid).net_connections()
    return any(connection.status == psutil.CONN_LISTEN for connection in connections)


def relays(folder, pid=None):
    """The TLS relays that a process, by default this one, has started for a client's folder."""
    found = []
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.Error):
            if child.cmdline()[-1:] == [str(folder)]:
                found.append(child)
    return found
