"""Sluice, a distributed replay service for reinforcement learning.

The names in `__all__` are the whole public Python interface. Each is imported when first used.
"""

from typing import TYPE_CHECKING, Any

from . import _roles

if TYPE_CHECKING:
    from actors.block_observer import BlockObserver
    from actors.flushing_observer import FlushingObserver
    from learner.stream import SequenceStream
    from replay_server.server import ReplayServer
    from sluice_core.errors import SluiceError

__all__ = ["BlockObserver", "FlushingObserver", "ReplayServer", "SequenceStream", "SluiceError"]

_MODULES = {
    "BlockObserver": "actors.block_observer",
    "FlushingObserver": "actors.flushing_observer",
    "ReplayServer": "replay_server.server",
    "SequenceStream": "learner.stream",
    "SluiceError": "sluice_core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sluice' has no attribute {name!r}")
    return getattr(_roles.load(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
