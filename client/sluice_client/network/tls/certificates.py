"""Checks the folder that holds a client's certificate, its key and the authority that it trusts."""

import ssl
from pathlib import Path

from sluice_client.errors import ConfigError

from .relay import AUTHORITY, CERTIFICATE, KEY, make_context

_ADVICE = "After ?tls=, give the folder client/ that docker/tls/setup made."


def check_folder(folder: Path) -> None:
    """Raises `ConfigError`, naming the file at fault, unless a client can use the folder."""
    for name in (AUTHORITY, CERTIFICATE, KEY):
        try:
            (folder / name).read_bytes()
        except OSError as error:
            raise ConfigError(f"Cannot read {folder / name}: {error.strerror}. {_ADVICE}") from None
    for name in (AUTHORITY, CERTIFICATE):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(folder / name)
        except ssl.SSLError:
            raise ConfigError(f"{folder / name} is not a PEM certificate. {_ADVICE}") from None
    try:
        make_context(folder)
    except ssl.SSLError:
        raise ConfigError(
            f"{folder / KEY} is not the key of {CERTIFICATE}, in PEM and with no password. "
            f"{_ADVICE}"
        ) from None
