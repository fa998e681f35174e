"""Loads Reverb's compiled module without the Python half of TensorFlow.

`import reverb` imports TensorFlow, which takes seconds and hundreds of megabytes. A server needs
only one of its shared libraries.
"""

import ctypes
import importlib.util
import sys
from pathlib import Path
from typing import Any

_MODULE_NAME = "reverb.libpybind"


def load() -> Any:
    """Returns the module that `reverb.pybind` wraps. A later `import reverb` gets the same one.

    Raises:
        ModuleNotFoundError: Reverb or TensorFlow is not installed.
    """
    if _MODULE_NAME not in sys.modules:
        ctypes.CDLL(str(_package_folder("tensorflow") / "libtensorflow_framework.so.2"))
        library = _package_folder("reverb") / "libpybind.so"
        spec: Any = importlib.util.spec_from_file_location(_MODULE_NAME, library)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[_MODULE_NAME] = module
    return sys.modules[_MODULE_NAME]


def _package_folder(package: str) -> Path:
    """Finds a package without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed. Install Sluice again.")
    return Path(spec.origin).parent
