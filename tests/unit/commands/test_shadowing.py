"""A user's own `learner.py` hides nothing of Sluice's, and Sluice hides nothing of the user's."""

import ast
import importlib
import sys
import types
from pathlib import Path

import pytest

from sluice.shadowing import unshadowed
from sluice_core import user_code

ROOT = Path(__file__).resolve().parents[3]
ROLES = ("actors", "learner", "replay_server")


def is_learners(module_name):
    return module_name.partition(".")[0] in ("learner", "_sluice_learner")


@pytest.fixture(autouse=True)
def _no_learner_imported_yet():
    earlier = {name: sys.modules.pop(name) for name in list(sys.modules) if is_learners(name)}
    yield
    for name in filter(is_learners, list(sys.modules)):
        del sys.modules[name]
    sys.modules.update(earlier)


@pytest.fixture
def script_folder(tmp_path, monkeypatch):
    """A folder that comes first on the path, as that of a user's script does."""
    (tmp_path / "learner.py").write_text("OWNER = 'user'")
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def import_sluices():
    with unshadowed():
        from learner import tensorflow_import
    assert Path(tensorflow_import.__file__).parent == ROOT / "learner"
    return tensorflow_import


def test_a_role_keeps_its_own_name_if_the_user_has_no_such_module():
    assert import_sluices().__name__ == "learner.tensorflow_import"


def test_a_users_module_can_be_imported_after_sluices(script_folder):
    import_sluices()
    assert importlib.import_module("learner").OWNER == "user"


def test_a_users_package_that_was_imported_before_stays_the_same(script_folder):
    (script_folder / "learner").mkdir()
    (script_folder / "learner/__init__.py").touch()
    (script_folder / "learner/tensorflow_import.py").touch()
    users = importlib.import_module("learner.tensorflow_import")
    assert import_sluices() is not users
    assert importlib.import_module("learner.tensorflow_import") is users
    assert importlib.import_module("learner").tensorflow_import is users


def test_a_users_module_may_use_sluice_while_it_is_being_imported(script_folder):
    (script_folder / "learner.py").write_text(
        "from sluice.shadowing import unshadowed\n"
        "with unshadowed():\n"
        "    from learner.tensorflow_import import importing_tensorflow\n"
        "OWNER = 'user'\n"
    )
    assert importlib.import_module("learner").OWNER == "user"


def test_a_module_that_was_made_by_hand_is_put_back():
    sys.modules["learner"] = types.ModuleType("learner")
    users = sys.modules["learner"]
    import_sluices()
    assert sys.modules["learner"] is users


def test_a_config_can_name_a_module_in_a_working_folder_that_is_off_the_path(tmp_path, monkeypatch):
    (tmp_path / "learner.py").write_text("OWNER = 'user'")
    monkeypatch.setattr(sys, "path", [str(ROOT), *filter(None, sys.path)])
    monkeypatch.chdir(tmp_path)
    import_sluices()
    assert user_code.import_module("learner").OWNER == "user"


def test_sluices_module_is_loaded_only_once(script_folder):
    assert import_sluices() is import_sluices()


def test_a_failed_import_leaves_the_users_module_in_place(script_folder):
    users = importlib.import_module("learner")
    finders = list(sys.meta_path)
    with pytest.raises(ModuleNotFoundError), unshadowed():
        importlib.import_module("learner.no_such_module")
    assert sys.modules["learner"] is users
    assert sys.meta_path == finders


@pytest.mark.parametrize("role", ROLES)
def test_a_role_can_work_under_a_private_name(role):
    """For that, it never imports itself by name, and its `__init__.py` has nothing to run."""
    statements = ast.parse((ROOT / role / "__init__.py").read_text()).body
    assert [type(statement) for statement in statements] == [ast.Expr]
    for path in (ROOT / role).rglob("*.py"):
        for line in path.read_text().splitlines():
            words = line.replace(".", " . ").split()
            assert words[:2] not in (["from", role], ["import", role]), f"{path}: {line}"
