"""Keeps a user's own `learner.py`, `actors.py` or `replay_server.py` from hiding Sluice's packages.

Those are common names for a script, and Python looks in the script's folder first. So `sluice`
imports its roles with ordinary statements inside `unshadowed()`. A role whose name is taken is then
loaded under a private name, and the user's module keeps the public one. This works because a role
imports its own modules relatively.

A process that was started as `python -m learner`, as a supervisor's children are, is different: in
it, that one name is Sluice's. `sluice_core/processes/child_environment.py` sees to that.
"""

import contextlib
import importlib
import importlib.abc
import importlib.util
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_ROLES = ("actors", "learner", "replay_server")
_ROOT = Path(__file__).resolve().parent.parent
_PRIVATE_PREFIX = "_sluice_"
# Two threads that set modules aside at once would each put back what the other had left.
_lock = threading.RLock()


@contextlib.contextmanager
def unshadowed() -> Iterator[None]:
    """Makes import statements find Sluice's roles, and afterwards puts users' modules back.

    The change holds for every thread while it lasts, so put nothing but imports inside. It blocks
    while another thread is inside.
    """
    with _lock:
        shadowed = [role for role in _ROLES if _name_is_taken(role)]
        if not shadowed:
            yield
            return
        users_modules = _unload(shadowed)
        finder = _PrivateNameFinder(shadowed)
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            _unload(shadowed)
            sys.modules.update(users_modules)


class _PrivateNameFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers an import of `learner.x`, say, with the module `_sluice_learner.x`."""

    def __init__(self, roles: Sequence[str]) -> None:
        self._roles = roles

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _package_of(name) in self._roles else None

    def exec_module(self, module: ModuleType) -> None:
        _load_privately(_package_of(module.__name__))
        # An import statement gives whatever `sys.modules` holds once the loader is done.
        sys.modules[module.__name__] = importlib.import_module(_PRIVATE_PREFIX + module.__name__)


def _load_privately(role: str) -> None:
    """Makes a role's package, whose `__init__.py` is only a docstring, under its private name."""
    name = _PRIVATE_PREFIX + role
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, _ROOT / role / "__init__.py")
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)


def _name_is_taken(role: str) -> bool:
    """Returns whether the user has a module with this role's name."""
    try:
        spec = importlib.util.find_spec(role)
    except ValueError:  # A module of that name was made by hand, and has no spec.
        return True
    if not _is_sluices(spec, role):
        return True
    if role in sys.modules:
        return False
    # A config may name a module in the working folder, even if that folder is not on the path.
    local_spec = PathFinder.find_spec(role, [""])
    if local_spec is None or local_spec.origin is None:
        return False
    return not _is_sluices(local_spec, role)


def _is_sluices(spec: ModuleSpec | None, role: str) -> bool:
    if spec is None or spec.origin is None:
        return False
    return Path(spec.origin).resolve() == _ROOT / role / "__init__.py"


def _unload(packages: Sequence[str]) -> dict[str, ModuleType]:
    """Takes these packages and their modules out of `sys.modules`, and returns them."""
    names = [name for name in list(sys.modules) if _package_of(name) in packages]
    return {name: sys.modules.pop(name) for name in names}


def _package_of(module_name: str) -> str:
    return module_name.partition(".")[0]
