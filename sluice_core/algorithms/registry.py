"""Finds the algorithms that the modules of this folder declare."""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from .declaration import Algorithm, ReplayNeeds

_Declaration = TypeVar("_Declaration", bound=type[Algorithm])

_positions: dict[type[Algorithm], int] = {}


def register(position: int = 100) -> Callable[[_Declaration], _Declaration]:
    """Returns a class decorator that makes a declaration's tag a valid `agent.type`.

    Args:
        position: Where the algorithm comes when an error lists the choices, lowest first.
    """

    def decorate(declaration: _Declaration) -> _Declaration:
        _positions[declaration] = position
        return declaration

    return decorate


def registered() -> tuple[type[Algorithm], ...]:
    """Imports every module of this folder, and returns the declarations that they register."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f".{module.name}", __package__)
    return tuple(sorted(_positions, key=_positions.__getitem__))


def agent_types(suits: Callable[[ReplayNeeds], bool]) -> list[str]:
    """Returns each `agent.type` whose needs of replay suit, so that an error can name them.

    It goes by each algorithm's defaults, and so leaves out one that has keys without a default.
    """
    agents = [
        declaration()
        for declaration in registered()
        if not any(field.required for field in msgspec.structs.fields(declaration))
    ]
    return [agent.type for agent in agents if suits(agent.replay_needs)]
