"""Imports the user's own modules that a config names: environments, wrappers and agents."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from sluice_client.errors import ConfigError


def import_module(name: str) -> ModuleType:
    """Imports a user's module, from the working folder if it is there.

    For all other imports the working folder comes last, so that a user's files shadow nothing.
    """
    folder = os.getcwd()  # The module may call `os.chdir`.
    sys.path.insert(0, folder)
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)


def find_callable(key: str, reference: str) -> Any:
    """Imports and returns the class or function that a `module:name` reference names.

    Raises `ConfigError` if there is none. The error names `key`, which holds the reference.
    """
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
