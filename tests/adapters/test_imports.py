import subprocess
import sys

FRAMEWORKS = {"gymnasium", "jax", "stable_baselines3", "tensordict", "torch", "torchrl"}


def frameworks_loaded_by(code):
    report = "import sys; print(*sys.modules)"
    command = [sys.executable, "-c", f"{code}\n{report}"]
    modules = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    return FRAMEWORKS.intersection(modules)


def test_the_client_loads_no_framework_even_where_they_are_installed():
    assert not frameworks_loaded_by("from sluice_client import *; import sluice_client.adapters")
