"""Checks and splits server addresses."""

import re

from sluice_client.errors import ConfigError

_HOST = r"\[[0-9a-fA-F:.]+\]|[\w.-]+"  # An IPv6 address in brackets, or a name or IPv4 address.
_ADDRESS = re.compile(rf"(dns:///)?({_HOST}):(?P<port>\d{{1,5}})")
_HIGHEST_PORT = 65535


def check_address(address: str) -> None:
    """Raises `ConfigError` unless `address` has the form HOST:PORT. It looks nothing up."""
    match = _ADDRESS.fullmatch(address)
    if not match or not 1 <= int(match["port"]) <= _HIGHEST_PORT:
        raise ConfigError(
            f"{address!r} is not a server address. Give HOST:PORT, such as localhost:8008."
        )


def split_addresses(text: str) -> list[str]:
    """Splits addresses at commas. Raises `ConfigError` if one is malformed or given twice."""
    addresses = [part.strip() for part in text.strip().rstrip(",").split(",")]
    for address in addresses:
        check_address(address)
        if addresses.count(address) > 1:
            raise ConfigError(f"The server address {address} is given twice. Give each once.")
    return addresses
