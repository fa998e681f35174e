import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

import sluice
from sluice.command import COMMANDS
from tests.support import processes
from tests.support.processes import ROOT, Process, finished

# With this, Python lists each module that it imports on standard error.
LIST_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported_packages(process):
    """The top-level packages that a process imported, if it was started with `LIST_IMPORTS`."""
    return set(re.findall(r"^import time:.*\| +(\w+)", process.output, re.MULTILINE))


def tensorflow_imports(process):
    """The imported modules with "tensorflow" anywhere in their names, except Sluice's own.

    So `tensorflow_probability` counts, and `sluice.doctor.tensorflow_import` does not.
    """
    modules = re.findall(r"^import time:.*\| +(\S*tensorflow\S*)", process.output, re.MULTILINE)
    return [module for module in modules if not module.startswith(("sluice.", "learner."))]


def test_help_lists_every_command_and_loads_no_library():
    process = finished("--help", env=LIST_IMPORTS).succeeds()
    assert re.findall(r"^  (\S+)", process.stdout, re.MULTILINE) == list(COMMANDS)
    assert "sluice" in imported_packages(process)
    assert not imported_packages(process) & {"numpy", "absl", "sluice_core"}
    assert tensorflow_imports(process) == []


@pytest.mark.parametrize("package", ["actors", "learner", "replay_server"])
def test_a_roles_own_help_needs_no_tensorflow(package):
    with processes.role(package, "--help", env=LIST_IMPORTS) as process:
        assert f"Usage: python -m {package}" in process.succeeds().stdout
    assert "numpy" in imported_packages(process)
    assert tensorflow_imports(process) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_tensorflow_and_its_flags_are_documented(command):
    process = finished(command, "--help", env=LIST_IMPORTS).succeeds()
    assert "numpy" in imported_packages(process)
    assert tensorflow_imports(process) == []
    flags = re.findall(r"^ +(--\w+):", process.stdout, re.MULTILINE)
    manual = (ROOT / "docs/interface.md").read_text()
    row = next(line for line in manual.splitlines() if line.startswith(f"| `sluice {command}`"))
    assert flags
    assert [flag for flag in flags if f"`{flag}" not in row] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train --config=ppo_cartpole", "--run_dir is missing"),
        ("train --run_dir=D", "--config is missing"),
        ("train --config=ppo_cartpole --run_dir=D --max_step=5", "max_steps"),
        ("train --config=ppo_cartpole --run_dir=D --flush_interval=0", "--flush_interval: actors"),
        ("train --config=ppo_cartpole --run_dir=D --set=agent.gama=1", "agent.gamma?"),
        ("train --config=ppo_cartpole --run_dir=D --set=seed", "key=value"),
        ("train --config=ppo_cartpole --run_dir=D extra", "Unexpected argument"),
        ("train --config=sac_pendulum --run_dir=D --set=env.id=CartPole-v1", "Box actions"),
        ("train --config=sac_pendulum --run_dir=D --set=replay.capacity_steps=1e13", "estimated"),
        ("train --config=item_tables --run_dir=D", "no `agent` section"),
        ("server --config=item_tables --port=http", "--port"),
        ("server --config=item_tables --listen=everywhere", "loopback or all"),
        ("actors --config=ppo_cartpole --server_address=8008", "HOST:PORT"),
        ("eval --run_dir=D", "holds no checkpoint"),
        ("eval --run_dir=D --episodes=0", "--episodes must be at least 1"),
        ("eval --policy=missing.onnx", "Cannot read {cwd}/missing.onnx"),
        ("export --run_dir=D", "--output=FILE.onnx"),
        ("export --run_dir=D --output=policy", "--saved_model"),
        ("train --config=dqn_cartpole --run_dir=D --set=env.id=Pendulum-v1", "discrete actions"),
        ("train --config=ppo_cartpole --run_dir=D --flush_interval=fast", "whole number or auto"),
        ("train --config=ppo_cartpole --run_dir=D --metrics_port=http", "PORT or HOST:PORT"),
        ("actors --config=ppo_cartpole --server_address=a:1,a:1", "given twice"),
        ("inspect --run_dir=D", "holds no checkpoints"),
    ],
)
def test_a_usage_error_exits_2_before_anything_starts(tmp_path, arguments, message):
    process = finished(*arguments.split(), cwd=tmp_path, env=LIST_IMPORTS)
    assert process.wait() == 2 and message.format(cwd=tmp_path) in process.output
    assert "Traceback" not in process.output
    assert tensorflow_imports(process) == []
    assert not list(tmp_path.iterdir())


def test_the_public_names_import_and_are_documented():
    manual = (ROOT / "docs/interface.md").read_text()
    for name in sluice.__all__:
        assert getattr(sluice, name).__name__ == name and f"`{name}" in manual


@pytest.mark.long
@pytest.mark.parametrize("observer", ["flushing", "block"])
def test_the_examples_train_on_every_sequence(observer):
    script = ROOT / f"examples/ppo_{observer}_observer.py"
    with Process(sys.executable, script, "--iterations=2") as example:
        counts = re.findall(r"trained on (\d+) sequences", example.succeeds().stdout)
    assert len(counts) == 2 and int(counts[0]) >= 512 - 99 and int(counts[1]) >= 512
    assert "pending items" not in example.output


def test_the_numpy_example_learns_without_tensorflow():
    with Process(sys.executable, ROOT / "examples/numpy_learner.py") as example:
        assert "return 1, TensorFlow imported: False" in example.succeeds().stdout.replace(".0", "")


def test_an_unsupported_platform_is_told_what_is_needed():
    script = (
        "import platform, runpy; platform.machine = lambda: 'arm64'; runpy.run_path('setup.py')"
    )
    with Process(sys.executable, "-c", script) as setup:
        assert setup.wait() == 1 and "needs Linux on x86_64 with Python 3.11" in setup.output


def not_source(folder, names):
    """The names in a folder of the checkout that tools or a user's runs have left there."""
    patterns = [".*", "*.egg-info", "__pycache__"]
    if folder == str(ROOT):
        patterns += ["build", "runs"]
    return shutil.ignore_patterns(*patterns)(folder, names)


@pytest.mark.long
def test_a_wheel_installed_outside_the_checkout_trains_from_its_presets(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=not_source)
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    shutil.rmtree(source)
    # A bare environment that borrows the dependencies, but not the checkout's editable install.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), packages, "zip")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = "--config=ppo_cartpole", "--run_dir=run", "--max_steps=1024"
    with Process(tmp_path / "env/bin/python", "-m", "sluice", "train", *flags, cwd=tmp_path) as run:
        run.succeeds()
    assert processes.metrics(tmp_path / "run")[-1]["env_steps"] == 1024
