"""The version of the NumPy dataset format, and the array in which a file states it."""

from pathlib import Path

from sluice_client.errors import ConfigError

from .array_file import ArrayFile

VERSION = 1
VERSION_ARRAY = "sluice_version"


def check_version(file: ArrayFile, path: Path) -> None:
    """Raises `ConfigError` if the file, which is at `path`, states another version."""
    if VERSION_ARRAY not in file.names():
        return
    shape, _ = file.header(VERSION_ARRAY)
    version = f"of shape {shape}" if shape else next(file.read(VERSION_ARRAY, 1)).item()
    if version != VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade Sluice."
        )
