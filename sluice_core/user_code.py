"""Imports the modules that a config names."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from sluice_client.errors import ConfigError


def import_module(name: str) -> ModuleType:
    """Looks in the working folder first, which for all other imports comes last."""
    sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(os.getcwd())


def find_callable(key: str, reference: str) -> Any:
    """What `module:name` refers to. `key` is where the config has it."""
    module, _, name = reference.partition(":")
    try:
        found = getattr(import_module(module), name, None)
    except (ModuleNotFoundError, TypeError, ValueError) as error:
        raise ConfigError(
            f"{key}: cannot import {module!r}: {error}. "
            "Check that it is installed or in the working folder."
        ) from None
    if not callable(found):
        raise ConfigError(f"{key}: {module} has no class or function {name!r}. Check the name.")
    return found
