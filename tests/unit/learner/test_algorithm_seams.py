"""Knowledge of an algorithm stays in its own modules, and of TF-Agents' internals in one module."""

import ast
import importlib
import inspect

import pytest

from sluice_core.algorithms import registry
from tests.support.processes import ROOT

PACKAGES = ("actors", "client/sluice_client", "learner", "replay_server", "sluice", "sluice_core")
SOURCES = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
ALGORITHMS = [declaration.__struct_config__.tag for declaration in registry.registered()]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_declaration_has_a_trainer_and_no_other_file_spells_its_name(name):
    assert inspect.isclass(importlib.import_module(f"learner.algorithms.{name}").TRAINER)
    spelling_it = [path for path in SOURCES if f'"{name}"' in path.read_text()]
    assert spelling_it == [ROOT / f"sluice_core/algorithms/{name}.py"]


def private_members_used(subclass):
    """The private names of TF-Agents' base classes that a class overrides or reads on `self`."""
    inherited = set()
    for base in subclass.__mro__:
        if base.__module__.startswith("tf_agents"):
            inherited |= vars(base).keys()
    nodes = ast.walk(ast.parse(inspect.getsource(subclass)))
    used = vars(subclass).keys() | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return {name for name in used & inherited if name.startswith("_") and not name.endswith("__")}


def test_only_one_module_overrides_private_methods_of_tf_agents():
    offenders = set()
    for path in (ROOT / "learner").rglob("*.py"):
        if "tf_agents" not in path.read_text():
            continue
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for _, member in inspect.getmembers(importlib.import_module(name), inspect.isclass):
            if member.__module__ == name and private_members_used(member) - {"_abc_impl"}:
                offenders.add(name)
    assert offenders == {"learner.private_apis"}
