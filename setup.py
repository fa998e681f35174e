"""Packaging for sluice-rl. Runs on any Python 3, so that it can say which one is needed."""

import platform
import sys
from pathlib import Path

from setuptools import find_packages, setup

found = (platform.system(), platform.machine(), "{}.{}".format(*sys.version_info))
if found != ("Linux", "x86_64", "3.11"):
    sys.exit(
        "Sluice needs Linux on x86_64 with Python 3.11, but this is {} on {} with Python {}. "
        "dm-reverb has no build for other systems or newer Pythons. Use Python 3.11; on Windows "
        "use WSL 2, and on macOS a linux/amd64 container or virtual machine.".format(*found)
    )

# This distribution ships the client's package too, so that `pip install .` is the whole product.
PACKAGES = [
    *find_packages(include=["sluice*", "replay_server*", "actors*", "learner*"]),
    *find_packages("client", include=["sluice_client*"]),
    "sluice_core.presets",
]

PIXELS = ["opencv-python-headless==4.11.0.86"]
EXTRAS = {
    "mujoco": ["mujoco==4.2.0", "imageio==2.39.0"],
    "pixels": PIXELS,
    "atari": ["ale-py==0.12.1", *PIXELS],
    "minari": ["minari[hdf5]==0.5.3"],
    "plot": ["matplotlib==3.11.2"],
}

setup(
    name="sluice-rl",
    version="0.2.0",
    description="A distributed replay service for reinforcement learning, on Reverb",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires="==3.11.*",
    packages=PACKAGES,
    package_dir={"sluice_client": "client/sluice_client", "sluice_core.presets": "configs"},
    package_data={
        "sluice_core.presets": ["*.yaml"],
        "sluice": ["py.typed"],
        "sluice_client": ["py.typed"],
    },
    # These are the last releases of Reverb, TensorFlow and TF-Agents that fit together.
    # TF-Agents pins typing-extensions to 4.5.0, which holds most of the others back.
    install_requires=[
        "tf-agents[reverb]==0.19.0",
        "dm-reverb==0.14.0",
        "tensorflow==2.15.1",
        "tensorflow-probability==0.23.0",
        "numpy==1.26.4",
        "protobuf==4.25.9",
        "grpcio==1.74.0",
        "gymnasium==1.3.0",
        "tf2onnx==1.17.0",
        "onnx==1.17.0",
        "onnxruntime==1.32.0",
        "tensorboard==2.15.2",
        "setuptools==80.10.2",  # TensorBoard's command needs pkg_resources.
        "msgspec==0.23.0",
        "ruamel.yaml==0.19.1",
        "charset-normalizer>=3.4,<4",
        "rich==15.0.0",
        "prometheus-client==0.27.0",
        "packaging>=23",
        "absl-py>=2.1",
        "cramjam>=2.8,<3",
        "dm-tree>=0.1.8",
        "h5py>=3.11",
        "zstandard>=0.23",
    ],
    extras_require={
        **EXTRAS,
        "all": sorted({name for names in EXTRAS.values() for name in names}),
        "dev": [
            "pytest==9.2.0",
            "hypothesis==6.177.3",
            "ruff==0.17.8",
            "mypy==1.10.1",
            "import-linter==2.18",
            "pytest-xdist>=3.6",
            "psutil>=5.9",
            "uv>=0.9",
        ],
    },
    entry_points={"console_scripts": ["sluice = sluice.command:main"]},
)
