"""Clients that reach a server through its stunnel, with no tunnel of their own."""

import shutil
import socket
import subprocess
import sys
import urllib.parse

import numpy as np
import psutil
import pytest

from sluice import ReplayServer
from sluice_client import Buffer, Reader, Writer
from sluice_client.errors import ConfigError, Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.tls import relay
from sluice_client.network.tls.relay_process import shared_relay
from tests.support import processes, tls
from tests.support.processes import Process, until

# Nobody closes the writer, so each process flushes through its relay as it exits.
_WRITE_AROUND_A_FORK = """
import multiprocessing, sys
from sluice_client import Writer

def write():
    for number in range(10):
        writer.add({"number": number})

writer = Writer(sys.argv[1], buffer="forks")
write()
writer.flush()
child = multiprocessing.get_context("fork").Process(target=write)
child.start()
child.join()
write()
"""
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
    buffers = {name: {"capacity_steps": 1000} for name in ("rows", "forks", "renewal")}
    with ReplayServer({"replay": {"buffers": buffers}}) as server:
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
    """The error with which a writer and a reader both refuse to wait for the server."""
    with pytest.raises(ConfigError, match="TLS handshake") as of_writer:
        Writer(address)
    with pytest.raises(ConfigError, match="TLS handshake") as of_reader:
        Reader(address, batch_size=1).sample()
    assert str(of_writer.value) == str(of_reader.value)
    return str(of_writer.value)


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_reader_gets_what_a_writer_wrote(address, client):
    noise = np.random.default_rng(0).bytes(40 * 100_000)
    frames = np.frombuffer(noise, np.uint8).reshape(40, -1)
    with Writer(address, buffer="rows") as writer:
        writer.extend({"number": np.arange(40), "frame": frames})
    with Reader(address, buffer="rows", batch_size=64) as reader:
        batch = reader.sample()
    np.testing.assert_array_equal(batch.data["frame"], frames[batch.data["number"]])
    assert not tls.relays(client)


def test_a_parent_and_its_forked_child_both_deliver_their_rows(server, address):
    with Process(sys.executable, "-c", _WRITE_AROUND_A_FORK, address) as script:
        assert script.succeeds().output == ""
    with Buffer(server.address, name="forks") as buffer:
        assert len(buffer) == 30


def test_a_writer_logs_a_refusal_and_keeps_its_rows_while_certificates_are_renewed(
    server, ours, theirs, client, port, caplog
):
    with tls.stunnel(ours[0], port, server.address):
        writer = Writer(f"localhost:{port}?tls={client}", buffer="renewal", flush_interval=1)
        writer.add({"number": 0})
        writer.flush()
    with tls.stunnel(theirs[0], port, server.address), writer:
        writer.add({"number": 1})
        until(lambda: "does not vouch for its certificate" in caplog.text, "the warning")
        _copy(theirs[1], client, "authority.pem", "certificate.pem", "key.pem")
    with Buffer(server.address, name="renewal") as buffer:
        assert len(buffer) == 2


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
