"""Takes readings from Sluice through its public interface alone.

`make_data.py` took them from the release, and the tests take the same ones from the current code.
"""

import hashlib
import inspect
import json
import re
import shutil
import signal
import sys
import urllib.request
from pathlib import Path

import numpy as np
import onnxruntime
from ruamel.yaml import YAML

from tests.support import processes

HERE = Path(__file__).resolve().parent
DATA = HERE / "data"
WHEEL = DATA / "sluice_rl-0.1.0-py3-none-any.whl"

STEP_ARRAYS = ("observations", "actions", "rewards", "next_observations", "terminals")


def recorded(name):
    """What the release gave."""
    return json.loads((DATA / "recorded" / f"{name}.json").read_text())


class Workspace:
    """A user's working folder, with the frozen programs and environments in it."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(HERE / "frozen", folder, dirs_exist_ok=True)

    def copy(self, name):
        """Copies a stored file or folder here, under the same name."""
        copy = shutil.copytree if (DATA / name).is_dir() else shutil.copy
        copy(DATA / name, self.folder / name)

    def start(self, *arguments):
        return processes.sluice(*arguments, cwd=self.folder)

    def start_python(self, *arguments):
        return processes.Process(sys.executable, *arguments, cwd=self.folder)

    def finish(self, *arguments):
        """Runs `sluice` to its end, whatever its exit code."""
        return processes.finished(*arguments, cwd=self.folder)

    def run(self, *arguments):
        """Runs `sluice`, which must succeed."""
        return self.finish(*arguments).succeeds()

    def run_python(self, *arguments):
        with self.start_python(*arguments) as process:
            return process.succeeds()

    def report(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def inspect(self, run):
        return self.report("inspect", f"--run_dir={run}")

    def evaluate(self, *flags):
        return self.report("eval", "--episodes=4", "--seed=5", *flags)

    def served_replay(self, run):
        """A digest of the sequences that a server restores from the run, and their weights."""
        return json.loads(self.run_python("read_replay.py", run).stdout)

    def exported_replay(self, run):
        """The arrays that `export-replay` writes."""
        self.run("export-replay", f"--run_dir={run}", "--output=scratch.npz")
        path = self.folder / "scratch.npz"
        with np.load(path) as file:
            arrays = dict(file)
        path.unlink()
        return arrays

    def resolved_config(self, config, *flags):
        """The config with its defaults, as `sluice train` saves it before it trains."""
        run_dir = self.folder / "resolving"
        path = run_dir / "resolved_config.yaml"
        with self.start("train", f"--config={config}", f"--run_dir={run_dir}", *flags) as train:
            processes.until(lambda: path.exists() or train.popen.poll() is not None, path.name)
            assert path.exists(), train.output
        resolved = read_yaml(path)
        shutil.rmtree(run_dir)
        return resolved


def read_yaml(path):
    return YAML(typ="safe").load(path)


def stop(process):
    """Sends SIGTERM, and returns the exit code."""
    process.popen.send_signal(signal.SIGTERM)
    return process.wait()


def digests(arrays):
    """Each array's dtype, shape and SHA-256, but for the number of the format."""
    return {
        name: f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()}"
        for name, array in arrays.items()
        if name != "sluice_version"
    }


def steps_of(arrays):
    """The steps of a dataset, as a set."""
    columns = [arrays[name] for name in STEP_ARRAYS]
    return {b"".join(value.tobytes() for value in step) for step in zip(*columns, strict=True)}


def recurrent_actions(path):
    """The actions of an exported recurrent policy over four steps of fixed observations."""
    session = onnxruntime.InferenceSession(str(path))
    shapes = {entry.name: entry.shape for entry in session.get_inputs()}
    state = np.zeros((2, shapes["recurrent_state"][1]), np.float32)
    actions = []
    for observation in np.sin(np.arange(24, dtype=np.float32)).reshape(4, 2, 3):
        inputs = {"observation": observation, "recurrent_state": state}
        action, state = session.run(["action", "next_recurrent_state"], inputs)
        actions.append(action.tolist())
    return actions


def key_paths(value, prefix=""):
    """The keys of a JSON value at every depth, such as `actors[].name`."""
    paths = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            paths.add(prefix + key)
            paths |= key_paths(inner, f"{prefix}{key}.")
    elif isinstance(value, list):
        for inner in value:
            paths |= key_paths(inner, prefix.removesuffix(".") + "[].")
    return paths


def prometheus_series(port):
    """The names, with their labels, that a role serves. It is empty until the role listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
            text = response.read().decode()
    except OSError:
        return set()
    return set(re.findall(r"^sluice_\S+", text, re.MULTILINE))


def parameters(function):
    """The name, the kind and the default of each parameter."""
    return [
        {
            "name": parameter.name,
            "kind": parameter.kind.name,
            "default": "required" if parameter.default is parameter.empty else parameter.default,
        }
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
