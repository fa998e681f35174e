"""Reverb's compiled module, without the Python half of TensorFlow.

`import reverb` imports TensorFlow, which takes seconds and hundreds of megabytes. A server needs
only one of its shared libraries.
"""

import ctypes
import importlib.util
import sys
from pathlib import Path
from typing import Any

_NAME = "reverb.libpybind"


def load() -> Any:
    """The module that `reverb.pybind` wraps. A later `import reverb` gets the same one."""
    if _NAME not in sys.modules:
        ctypes.CDLL(str(_folder("tensorflow") / "libtensorflow_framework.so.2"))
        spec: Any = importlib.util.spec_from_file_location(
            _NAME, _folder("reverb") / "libpybind.so"
        )
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[_NAME] = module
    return sys.modules[_NAME]


def _folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed. Install Sluice again.")
    return Path(spec.origin).parent
