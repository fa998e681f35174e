"""What someone who adds an algorithm is told when its trainer cannot be found."""

import importlib
import sys

import pytest

from learner import algorithms
from learner.algorithms.registry import find_trainer_class
from sluice_client.errors import SluiceError


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """A function that gives `learner.algorithms` a module `unfinished` with the given source."""
    monkeypatch.setattr(algorithms, "__path__", [*algorithms.__path__, str(tmp_path)])

    def write(source):
        (tmp_path / "unfinished.py").write_text(source)
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("learner.algorithms.unfinished", None)
    vars(algorithms).pop("unfinished", None)


def test_an_algorithm_without_a_trainer_module_is_told_which_file_to_write():
    with pytest.raises(SluiceError, match=r"Write one in learner/algorithms/unfinished\.py"):
        find_trainer_class("unfinished")


def test_a_module_that_does_not_name_its_trainer_is_told_to(write_module):
    write_module("class UnfinishedTrainer: ...")
    with pytest.raises(SluiceError, match=r"unfinished\.py has no TRAINER"):
        find_trainer_class("unfinished")


def test_an_import_that_fails_inside_a_trainer_module_is_not_taken_for_a_missing_module(
    write_module,
):
    write_module("import a_library_that_is_not_installed")
    with pytest.raises(ModuleNotFoundError, match="a_library_that_is_not_installed"):
        find_trainer_class("unfinished")
