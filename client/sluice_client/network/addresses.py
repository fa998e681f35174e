"""Checks and splits server addresses."""

import re

from sluice_client.errors import ConfigError


def check_address(address: str) -> None:
    match = re.fullmatch(r"(dns:///)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or not 0 < int(match[3]) < 65536:
        raise ConfigError(
            f"{address!r} is not a server address. Give HOST:PORT, such as localhost:8008."
        )


def split_addresses(text: str) -> list[str]:
    addresses = [part.strip() for part in text.strip().rstrip(",").split(",")]
    for address in addresses:
        check_address(address)
        if addresses.count(address) > 1:
            raise ConfigError(f"The server address {address} is given twice. Give each once.")
    return addresses
