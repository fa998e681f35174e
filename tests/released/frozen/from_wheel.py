"""Runs a script or a role on the code of an unpacked wheel, and refuses any other code.

python from_wheel.py FOLDER SCRIPT.py|ROLE [ARGUMENT ...]
"""

import importlib
import runpy
import sys
from pathlib import Path

folder = Path(sys.argv[1]).resolve()
sys.path.insert(0, str(folder))
for name in ("sluice", "sluice_core", "replay_server", "actors", "learner"):
    location = Path(importlib.import_module(name).__file__)
    assert location == folder / name / "__init__.py", f"{name} came from {location}"
print(f"Imported Sluice from {folder}.", file=sys.stderr, flush=True)

sys.argv = sys.argv[2:]
if sys.argv[0].endswith(".py"):
    runpy.run_path(sys.argv[0], run_name="__main__")
else:
    runpy.run_module(sys.argv[0], run_name="__main__")
