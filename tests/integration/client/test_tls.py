"""Clients that reach a server through its stunnel, with no tunnel of their own."""

import shutil
import socket
import subprocess
import sys
import urllib.parse

import psutil
import pytest

from sluice import ReplayServer
from sluice_client.errors import ConfigError, Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.tls import relay
from sluice_client.network.tls.relay_process import shared_relay
from tests.support import processes, tls
from tests.support.processes import Process, until

_CONNECT_AND_WAIT = """
import os, sys, time
from sluice_client.network.connection import Connection

connection = Connection(sys.argv[1])
connection.tables()
if os.fork():
    print("connected", flush=True)
time.sleep(300)
"""


@pytest.fixture(scope="module")
def server():
    with ReplayServer({"replay": {"buffers": {"rows": {}, "forks": {}, "renewal": {}}}}) as server:
        yield server


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return tls.make_folders(tmp_path_factory.mktemp("tls") / "ours")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """The folders of another authority."""
    return tls.make_folders(tmp_path_factory.mktemp("tls") / "theirs")


@pytest.fixture
def client(ours, tmp_path):
    """A client's folder that the test may change."""
    return shutil.copytree(ours[1], tmp_path / "client")


@pytest.fixture
def address(server, ours, client, port):
    with tls.stunnel(ours[0], port, server.address):
        yield f"localhost:{port}?tls={client}"


def _copy(source, client, *names):
    for name in names:
        shutil.copy(source / name, client)


def _refusal(address):
    """The error that ends a wait for the server, which would otherwise last for minutes."""
    with Connection(address) as connection, pytest.raises(ConfigError) as refusal:
        control.await_server(connection, processes.PATIENCE_SECONDS)
    assert "TLS handshake" in str(refusal.value)
    return str(refusal.value)


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_commands_take_the_address_whatever_the_proxy_settings(address):
    nowhere = f"http://127.0.0.1:{processes.free_ports(1)}"
    proxies = {"https_proxy": nowhere, "no_proxy": "localhost,127.0.0.1,*"}
    assert processes.finished("health", f"--server_address={address}", env=proxies).wait() == 0


def test_a_server_is_reached_by_the_ip_address_in_its_certificate(server, tmp_path, port):
    server_folder, client = tls.make_folders(tmp_path / "tls", "127.0.0.1")
    with (
        tls.stunnel(server_folder, port, server.address),
        Connection(f"127.0.0.1:{port}?tls={client}") as connection,
    ):
        assert "training_table" in connection.tables()


def test_a_server_of_another_authority_is_refused(address, client, theirs):
    _copy(theirs[1], client, "authority.pem")
    assert "authority.pem does not vouch for its certificate" in _refusal(address)


def test_a_server_of_another_name_is_refused(address):
    assert "is for another name" in _refusal(address.replace("localhost", "127.0.0.1"))


def test_a_server_whose_certificate_has_expired_is_refused(server, ours, client, tmp_path, port):
    folder = shutil.copytree(ours[0], tmp_path / "server")
    for command in (
        "req -new -key key.pem -subj /CN=localhost -out request.pem",
        "x509 -req -in request.pem -signkey key.pem -days -1 -out certificate.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    shutil.copy(folder / "certificate.pem", client / "authority.pem")
    with tls.stunnel(folder, port, server.address):
        assert "has expired" in _refusal(f"localhost:{port}?tls={client}")


def test_a_client_of_another_authority_is_told_that_it_was_refused(address, client, theirs):
    _copy(theirs[1], client, "certificate.pem", "key.pem")
    assert "refused this client's certificate" in _refusal(address)


def test_a_client_with_a_servers_certificate_is_told_that_it_was_refused(address, client, ours):
    _copy(ours[0], client, "certificate.pem", "key.pem")
    assert "refused this client's certificate" in _refusal(address)


def test_a_plain_port_is_never_used_in_place_of_tls(server, client):
    with (
        Connection(f"{server.address}?tls={client}") as connection,
        pytest.raises((ConfigError, Unavailable), match=r"TLS handshake.*usually 8443"),
    ):
        connection.tables()


def test_a_tunnel_or_a_server_that_is_down_is_an_outage_and_no_refusal(ours, client, port):
    address = f"localhost:{port}?tls={client}"
    with Connection(address) as connection, pytest.raises(Unavailable, match="cannot be reached"):
        connection.tables()
    with (
        tls.stunnel(ours[0], port, f"127.0.0.1:{processes.free_ports(1)}"),
        Connection(address) as connection,
        pytest.raises(Unavailable, match="no server behind it"),
    ):
        connection.tables()


def test_the_relay_lends_its_certificate_to_nobody_without_its_password(address, client, port):
    process = shared_relay(client)
    url = urllib.parse.urlsplit(process.proxy_url)
    request = f"CONNECT {relay.target_for('localhost', port)} HTTP/1.0\r\n"
    for header in ("", "Proxy-Authorization: Basic c2x1aWNlOg==\r\n"):
        with socket.create_connection((url.hostname, url.port), timeout=60) as stranger:
            stranger.sendall(f"{request}{header}\r\n".encode())
            assert stranger.makefile("rb").read().split() == [b"HTTP/1.0", b"407"]


def test_connections_share_a_relay_that_is_replaced_if_killed_and_ends_with_them(address, client):
    with Connection(address) as first, Connection(address) as second:
        first.tables()
        (killed,) = tls.relays(client)
        killed.kill()
        until(lambda: _has_ended(killed), "the relay to die")
        for connection in (first, second):
            assert control.await_server(connection, processes.PATIENCE_SECONDS)
        assert len(tls.relays(client)) == 1
    assert not tls.relays(client)


def test_the_relay_outlasts_a_jobs_signal_but_not_its_parent(address, client):
    with Process(sys.executable, "-c", _CONNECT_AND_WAIT, address) as script:
        script.says("connected")
        (process,) = tls.relays(client, script.pid)
        process.terminate()
        with pytest.raises(psutil.TimeoutExpired):
            process.wait(0.2)
        script.popen.kill()  # Its forked child lives on.
        until(lambda: _has_ended(process), "the relay to end")
