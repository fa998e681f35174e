"""Checks the arguments that users pass to the public classes, and raises `ConfigError` if bad."""

import contextlib
import operator
from typing import Any

from .errors import ConfigError
from .network.addresses import check_address, split_addresses


def positive_integer(name: str, value: Any) -> int:
    """Returns the argument called `name` as an int, if it is an integer of 1 or more.

    NumPy's integers are accepted. Bools and floats are not.
    """
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and operator.index(value) >= 1:
            return operator.index(value)
    raise ConfigError(f"{name} must be a whole number, 1 or more, but it is {value!r}.")


def address_of(server: Any) -> str:
    """Returns the address of a server, given as an address, `reverb.Client` or `ReplayServer`."""
    if hasattr(server, "server_address"):
        return server.server_address  # Any form of address that works for Reverb works here.
    address = str(getattr(server, "address", server))
    check_address(address)
    return address


def addresses_of(servers: Any) -> list[str]:
    """Returns the addresses of one server or several.

    Several come as a list of whatever `address_of` takes, or as a string with commas between them.
    """
    if isinstance(servers, str):
        return split_addresses(servers)
    if isinstance(servers, list | tuple):
        return split_addresses(",".join(map(address_of, servers)))
    return [address_of(servers)]
