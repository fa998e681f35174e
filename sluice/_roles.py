"""Imports a role's module even where the user has a `learner.py` or `actors.py` of their own."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

_ROOT = Path(__file__).resolve().parent.parent


def load(name: str) -> ModuleType:
    package, _, module = name.partition(".")
    ours = _ROOT / package / "__init__.py"
    if _origin(package) != ours:
        # A role imports its own modules relatively, so it works under another name.
        package = f"_sluice_{package}"
        if package not in sys.modules:
            spec = importlib.util.spec_from_file_location(package, ours)
            assert spec is not None
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{package}.{module}")


def _origin(package: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # A module that was made by hand.
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
