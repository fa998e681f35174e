"""Checks and splits server addresses: HOST:PORT, or HOST:PORT?tls=FOLDER for mutual TLS."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from sluice_client.errors import ConfigError

from .tls.certificates import check_folder

_HOST = r"\[[0-9a-fA-F:.]+\]|[\w.-]+"  # An IPv6 address in brackets, or a name or IPv4 address.
_ADDRESS = re.compile(rf"(dns:///)?(?P<host>{_HOST}):(?P<port>\d{{1,5}})(\?tls=(?P<folder>.+))?")
_HIGHEST_PORT = 65535
_TLS_OPTION = "?tls="


class Address(NamedTuple):
    """The parts of a server's address."""

    host: str  # An IPv6 address has no brackets here.
    port: int
    tls_folder: Path | None  # The absolute path of the client's certificates, if it uses TLS.


def parse_address(address: str) -> Address:
    """Splits an address into its parts, or raises `ConfigError`. It reads no file."""
    match = _ADDRESS.fullmatch(address)
    if not match or not 1 <= int(match["port"]) <= _HIGHEST_PORT:
        form = "HOST:PORT, such as localhost:8008"
        if "?" in address:
            form = "HOST:PORT?tls=FOLDER, such as replay.example.com:8443?tls=client"
        raise ConfigError(f"{address!r} is not a server address. Give {form}.")
    folder = None
    if match["folder"] is not None:
        folder = Path(os.path.expanduser(match["folder"])).absolute()
    return Address(match["host"].strip("[]"), int(match["port"]), folder)


def uses_tls(address: str) -> bool:
    """Whether an address asks for TLS. It may have any other form that gRPC knows."""
    return _TLS_OPTION in address


def check_address(address: str) -> None:
    """Raises `ConfigError` if an address is malformed, or its certificates cannot be used.

    It looks no name up.
    """
    folder = parse_address(address).tls_folder
    if folder is not None:
        check_folder(folder)


def with_absolute_folder(address: str) -> str:
    """Returns an address that means the same after the process has changed its working folder."""
    if not uses_tls(address):
        return address
    host_and_port, _, _ = address.partition(_TLS_OPTION)
    return f"{host_and_port}{_TLS_OPTION}{parse_address(address).tls_folder}"


def split_addresses(text: str) -> list[str]:
    """Splits addresses at commas. Raises `ConfigError` if one is unusable or given twice."""
    parts = text.strip().rstrip(",").split(",")
    addresses = [with_absolute_folder(part.strip()) for part in parts]
    for address in addresses:
        check_address(address)
        if addresses.count(address) > 1:
            raise ConfigError(f"The server address {address} is given twice. Give each once.")
    return addresses
