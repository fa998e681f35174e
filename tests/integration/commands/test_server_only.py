"""What Sluice does in the server image, as far as that can be checked without building one."""

import importlib.metadata
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from replay_server.entry import check_installation
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from tests.support.processes import ROOT, Process, finished

_PLAIN_TABLES = {"replay": {"tables": {"plain": {"max_size": 10}}}}
_LIST_IMPORTS = """
import sys
before = set(sys.modules)
from sluice import command
for name in command._SERVER_IMAGE_COMMANDS:
    command._import_command(name)
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""


@pytest.fixture
def in_server_image(monkeypatch):
    monkeypatch.setenv("SLUICE_IMAGE", "server")


def _with_dependencies(names):
    """These distributions, and all that installing them brings."""
    found = set()
    for name in names:
        requirements = map(Requirement, importlib.metadata.requires(name) or ())
        needed = [r.name for r in requirements if not r.marker or r.marker.evaluate({"extra": ""})]
        found |= {canonicalize_name(name), *_with_dependencies(needed)}
    return found


def test_the_images_requirements_cover_what_its_commands_import():
    lines = (ROOT / "docker/server/requirements.txt").read_text().splitlines()
    listed = [line.split()[0] for line in lines if not line.startswith("#")]
    installed = {"sluice-rl", *_with_dependencies(listed)}
    with Process(sys.executable, "-c", _LIST_IMPORTS) as process:
        imported = process.succeeds().stdout.split()
    providers = importlib.metadata.packages_distributions()
    missing = [
        package
        for package in imported
        if package in providers and installed.isdisjoint(map(canonicalize_name, providers[package]))
    ]
    assert "numpy" in imported
    assert not missing, "import these lazily, or add them to docker/server/requirements.txt"


@pytest.mark.parametrize("arguments", [["train"], ["server", "--config=ppo_cartpole", "--port=0"]])
def test_a_command_that_needs_the_cpu_image_is_refused_in_one_line(in_server_image, arguments):
    process = finished(*arguments)
    (line,) = process.output.splitlines()
    assert process.wait() == 2
    assert "Use the cpu image" in line


def test_plain_tables_are_refused_only_if_they_would_be_saved(in_server_image):
    config = loader.load(_PLAIN_TABLES)
    unsaved = loader.load(_PLAIN_TABLES, [loader.Override("replay.save", "false")])
    check_installation(config, has_run_dir=False)
    check_installation(unsaved, has_run_dir=True)
    with pytest.raises(ConfigError, match=r"plain tables.*cpu image"):
        check_installation(config, has_run_dir=True)
