"""Records Gymnasium environments to a replay buffer, and reads n-step transitions from one.

The rows are those of Sluice's own actors, so either side may be Sluice's and the other the user's.

The names in `__all__` are the whole public interface, and the modules here are internal. Each name
is imported when first used, so a process that only reads transitions needs no Gymnasium.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .recorders import Recorder, VectorRecorder
    from .transition_reader import TransitionReader

__all__ = ["Recorder", "TransitionReader", "VectorRecorder"]

_MODULES = {
    "Recorder": ".recorders",
    "TransitionReader": ".transition_reader",
    "VectorRecorder": ".recorders",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
