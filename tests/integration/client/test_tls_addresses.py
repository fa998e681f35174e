"""Addresses that ask for mutual TLS, and the folders that they name."""

import shutil
import subprocess
from pathlib import Path

import pytest

from sluice_client.arguments import address_of, addresses_of
from sluice_client.errors import ConfigError
from sluice_client.network.addresses import check_address, parse_address
from tests.support import tls


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return tls.make_folders(tmp_path_factory.mktemp("tls") / "all")


@pytest.fixture
def client(folders, tmp_path):
    return shutil.copytree(folders[1], tmp_path / "client")


def test_an_address_has_a_host_a_port_and_perhaps_a_folder():
    assert parse_address("replay:8008") == ("replay", 8008, None)
    assert parse_address("[::1]:8443?tls=/a b/c:d") == ("::1", 8443, Path("/a b/c:d"))
    assert parse_address("dns:///replay:8443?tls=~/c") == ("replay", 8443, Path.home() / "c")


@pytest.mark.parametrize("address", ["a:1?tls=", "a:1?tls", "a:1?ssl=/c", "a?tls=/c", "a:0?tls=/c"])
def test_a_misspelt_request_for_tls_is_refused_and_not_taken_for_a_plain_address(address):
    with pytest.raises(ConfigError, match=r"Give HOST:PORT\?tls=FOLDER"):
        addresses_of(address)


def test_a_relative_folder_is_fixed_when_the_address_is_given(client, monkeypatch):
    monkeypatch.chdir(client.parent)
    assert address_of("a:1?tls=client") == f"a:1?tls={client}"
    assert addresses_of("a:1?tls=client, b:2") == [f"a:1?tls={client}", "b:2"]


@pytest.mark.parametrize("name", ["authority.pem", "certificate.pem", "key.pem"])
def test_a_file_that_is_damaged_or_missing_is_named(client, name):
    (client / name).write_text("not PEM")
    with pytest.raises(ConfigError, match=f"{client / name} is not"):
        check_address(f"a:1?tls={client}")
    (client / name).unlink()
    with pytest.raises(ConfigError, match=f"Cannot read {client / name}: No such file"):
        check_address(f"a:1?tls={client}")


def test_the_key_of_another_certificate_is_refused(folders, client):
    shutil.copy(folders[0] / "key.pem", client)
    with pytest.raises(ConfigError, match=r"is not the key of certificate\.pem"):
        check_address(f"a:1?tls={client}")


def test_an_encrypted_key_is_refused_without_a_prompt(folders, client):
    files = ["-in", folders[1] / "key.pem", "-out", client / "key.pem"]
    subprocess.run(["openssl", "pkey", *files, "-aes128", "-passout", "pass:secret"], check=True)
    with pytest.raises(ConfigError, match="with no password"):
        check_address(f"a:1?tls={client}")
