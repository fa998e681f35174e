"""The client of a Sluice replay server, for any Python program and any learning framework.

The names in `__all__` and the modules of `adapters` are its whole public interface. Each name is
imported when first used, so a module that needs only the errors loads neither NumPy nor gRPC.

- `nests` takes users' nests apart into arrays.
- `wire` has the formats of all that crosses the network.
- `network` makes the requests.
- `writing` sends rows (time steps) to a server.
- `reading` gets batches of sequences from it.
- `host_process` deals with the forks and the exit of the user's process.

It imports nothing else of Sluice, and only an adapter imports a learning framework.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import SluiceError

if TYPE_CHECKING:
    from .batch import Batch
    from .buffer import Buffer
    from .reader import Reader
    from .transforms import FrameStack, Hindsight
    from .weights import Weights
    from .writer import Writer

__all__ = [
    "Batch",
    "Buffer",
    "FrameStack",
    "Hindsight",
    "Reader",
    "SluiceError",
    "Weights",
    "Writer",
]

_MODULES = {
    "Batch": ".batch",
    "Buffer": ".buffer",
    "FrameStack": ".transforms",
    "Hindsight": ".transforms",
    "Reader": ".reader",
    "Weights": ".weights",
    "Writer": ".writer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sluice_client' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
