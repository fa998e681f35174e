"""Datasets in Minari's format. Nothing here contacts Minari's remote.

Episodes in HDF5 are read and written with h5py, because Minari's own writer turns uint8 arrays
into lossy JPEG, and its reader does not decode all that it encodes.

Importing this package raises `ConfigError` if Sluice's `minari` extra is not installed.
"""

from sluice_client.errors import ConfigError
from sluice_core import install_advice

try:
    from .names import local_root
    from .reader import Reader
    from .writer import write
except ImportError as error:
    raise ConfigError(
        f"Minari datasets need Sluice's `minari` extra ({error}). "
        f"Install it with `{install_advice.for_extra('minari')}`, or use a NumPy dataset."
    ) from None

__all__ = ["Reader", "local_root", "write"]
