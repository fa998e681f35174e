"""The names that Minari gives to its folders, files and arrays."""

import os
from pathlib import Path

from sluice_client.wire.layout import path_name

EPISODES_FILE = "main_data.hdf5"

_RENAMED_ARRAYS = {"terminals": "terminations", "timeouts": "truncations"}
_RESERVED_HDF5_NAMES = {"": "%", ".": "%2E"}


def minari_name(array_name: str) -> str:
    """Minari's name for an array of the NumPy format."""
    return _RENAMED_ARRAYS.get(array_name, array_name)


def hdf5_name(key: str | int) -> str:
    """The name in an HDF5 group for a dict's key, with what HDF5 reserves escaped."""
    escaped = path_name([key])
    return _RESERVED_HDF5_NAMES.get(escaped, escaped)


def local_root() -> Path:
    """The folder in which Minari looks for a dataset by its id.

    Minari's own function for this also creates the folder.
    """
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))
