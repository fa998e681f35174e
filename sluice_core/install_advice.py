"""The shell commands that errors give for installing packages into the Python that is running.

A bare `pip` may be missing, as it is from an environment that uv made, or be another Python's.
"""

import importlib.metadata
import importlib.util
import shlex
import shutil
import sys
from pathlib import Path


def for_packages(*requirements: str) -> str:
    """Returns the command that installs requirements such as "gymnasium==1.3.0"."""
    pip_install = shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    if importlib.util.find_spec("pip") is not None:
        return pip_install
    if shutil.which("uv") is not None:
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    return f"{shlex.quote(sys.executable)} -m ensurepip && {pip_install}"


def for_extra(name: str) -> str:
    """Returns the command that adds one of Sluice's extras, such as "plot"."""
    return for_packages(f"sluice-rl[{name}]")


def for_cuda() -> str:
    """Returns the command that adds the CUDA libraries that TensorFlow was built with."""
    environment = Path(sys.prefix)
    setup_script = environment.parent / "scripts" / "setup"
    was_made_by_script = (environment / "installed").is_file() and setup_script.is_file()
    if was_made_by_script:
        return shlex.join([str(setup_script), "--cuda"])
    return for_packages(f"tensorflow[and-cuda]=={importlib.metadata.version('tensorflow')}")
