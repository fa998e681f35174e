"""Copies the compiled libraries that a server loads into this Python's packages, and no more.

Usage: copy_libraries.py FOLDER

FOLDER holds whole installations of dm-reverb and tensorflow, which come to over a gigabyte.
replay_server/backend/binding.py loads the libraries, and runs no Python code of either package.
"""

import shutil
import sys
import sysconfig
from pathlib import Path

# For each package, the libraries that are needed and the licences that go with them.
_KEPT_FILES = {
    "reverb": ("reverb/lib*.so", "dm_reverb-*.dist-info/LICENSE"),
    "tensorflow": (
        "tensorflow/libtensorflow_framework.so.2",
        "tensorflow/THIRD_PARTY_NOTICES.txt",
        "tensorflow-*.dist-info/LICENSE",
    ),
}
# A folder needs this file to be found as a package. It also explains an attempt to import it.
_PACKAGE_FILE = """\
raise ImportError("The server image has only the libraries of {package}. Use the cpu image.")
"""


def main(source: Path) -> None:
    """Makes a folder for each package. Exits with a message if `source` lacks one of its files."""
    for package, patterns in _KEPT_FILES.items():
        folder = Path(sysconfig.get_path("platlib"), package)
        folder.mkdir()
        (folder / "__init__.py").write_text(_PACKAGE_FILE.format(package=package))
        for pattern in patterns:
            paths = list(source.glob(pattern))
            if not paths:
                sys.exit(f"{source} has no {pattern}. Install {package}'s pinned version there.")
            for path in paths:
                shutil.copy(path, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
