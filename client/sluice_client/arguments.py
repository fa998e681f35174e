"""Checks on the arguments of the public classes."""

import operator
from typing import Any

from .errors import ConfigError
from .network.addresses import check_address, split_addresses


def positive_integer(name: str, value: Any) -> int:
    try:
        if not isinstance(value, bool) and operator.index(value) >= 1:
            return operator.index(value)
    except TypeError:
        pass
    raise ConfigError(f"{name} must be a whole number, 1 or more, but it is {value!r}.")


def address_of(server: Any) -> str:
    """Takes an address, a `reverb.Client` or a `ReplayServer`."""
    if hasattr(server, "server_address"):
        return server.server_address  # Any form of address that works for Reverb works here.
    address = str(getattr(server, "address", server))
    check_address(address)
    return address


def addresses_of(servers: Any) -> list[str]:
    """Also takes several shards: in a list, or as addresses with commas between."""
    if isinstance(servers, str):
        return split_addresses(servers)
    if isinstance(servers, list | tuple):
        return split_addresses(",".join(map(address_of, servers)))
    return [address_of(servers)]
