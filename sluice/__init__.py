"""Sluice, a distributed replay service for reinforcement learning.

The names in `__all__` are the whole public Python interface. Each is imported when first used, so
a script that only writes never loads the server, and `sluice --help` loads nothing.
"""

import functools
from typing import TYPE_CHECKING, Any

from .shadowing import unshadowed
from .stock_client import guard_forks

if TYPE_CHECKING:
    from sluice_client.errors import SluiceError

    from .embedded_server import ReplayServer
    from .observers.block_observer import BlockObserver
    from .observers.flushing_observer import FlushingObserver
    from .streams.sequence_stream import SequenceStream

__all__ = ["BlockObserver", "FlushingObserver", "ReplayServer", "SequenceStream", "SluiceError"]


def __getattr__(name: str) -> Any:
    return _import_public_name(name)


@functools.cache  # So that users' modules are set aside once at most.
def _import_public_name(name: str) -> Any:
    guard_forks()
    match name:
        case "BlockObserver":
            from .observers.block_observer import BlockObserver

            return BlockObserver
        case "FlushingObserver":
            from .observers.flushing_observer import FlushingObserver

            return FlushingObserver
        case "ReplayServer":
            with unshadowed():
                from .embedded_server import ReplayServer

            return ReplayServer
        case "SequenceStream":
            from .streams.sequence_stream import SequenceStream

            return SequenceStream
        case "SluiceError":
            from sluice_client.errors import SluiceError

            return SluiceError
    raise AttributeError(f"module 'sluice' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
