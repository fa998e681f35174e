"""Checks the arguments that users pass to the public classes, and raises `ConfigError` if bad."""

import contextlib
import math
import numbers
import operator
from typing import Any, Literal

from .errors import ConfigError
from .network.addresses import check_address, split_addresses, with_absolute_folder
from .wire.tables import NAME, NAME_RULE


def positive_integer(name: str, value: Any) -> int:
    """Returns the argument called `name` as an int, if it is an integer of 1 or more.

    NumPy's integers are accepted. Bools and floats are not.
    """
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and operator.index(value) >= 1:
            return operator.index(value)
    raise ConfigError(f"{name} must be a whole number, 1 or more, but it is {value!r}.")


def whole_number(name: str, value: Any) -> int:
    """Like `positive_integer`, but takes any integer."""
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool):
            return operator.index(value)
    raise ConfigError(f"{name} must be a whole number, but it is {value!r}.")


def flush_interval(value: Any) -> int | Literal["auto"]:
    """Returns the argument `flush_interval`, if it is "auto" or a positive integer."""
    if value == "auto":
        return "auto"
    if isinstance(value, str):
        raise ConfigError(f'flush_interval must be a whole number or "auto", but it is {value!r}.')
    return positive_integer("flush_interval", value)


def timeout(value: Any) -> float | None:
    """Returns the argument `timeout_seconds`, if it is None or a number of 0 or more."""
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or math.isnan(value) or value < 0:
        raise ConfigError(f"timeout_seconds must be 0 or more, or None, but it is {value!r}.")
    return float(value)


def seed(value: Any) -> int | None:
    """Returns the argument `seed`, if it is None or an integer of 0 or more."""
    if value is None:
        return None
    if not isinstance(value, numbers.Integral) or value < 0:
        raise ConfigError(f"seed must be a whole number, 0 or more, or None, but it is {value!r}.")
    return int(value)


def stored_name(name: str, value: Any) -> str:
    """Returns the argument called `name`, if it can be the name of a buffer or of weights."""
    if not isinstance(value, str) or not NAME.fullmatch(value):
        raise ConfigError(f"{name} must be a name of {NAME_RULE}, but it is {value!r}.")
    return value


def address_of(server: Any) -> str:
    """Returns the address of a server, given as an address, `reverb.Client` or `ReplayServer`."""
    if hasattr(server, "server_address"):
        return server.server_address  # Any form of address that works for Reverb works here.
    address = str(getattr(server, "address", server))
    check_address(address)
    return with_absolute_folder(address)


def addresses_of(servers: Any) -> list[str]:
    """Returns the addresses of one server or several.

    Several come as a list of whatever `address_of` takes, or as a string with commas between them.
    """
    if isinstance(servers, str):
        return split_addresses(servers)
    if isinstance(servers, list | tuple):
        return split_addresses(",".join(map(address_of, servers)))
    return [address_of(servers)]
