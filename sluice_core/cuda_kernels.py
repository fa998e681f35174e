"""Says whether NVIDIA's driver must compile TensorFlow's kernels for a GPU, and has it keep them.

TensorFlow comes with kernels that are compiled for some generations of GPU. For a later one, such
as an H100, the driver compiles each kernel when it is first loaded, which can take many minutes.
"""

import os
from collections.abc import Sequence
from pathlib import Path

_LARGEST_CACHE_BYTES = 4 << 30  # The most that the driver accepts.


def must_be_compiled(capability: Sequence[int] | None, built_for: Sequence[str]) -> bool:
    """Whether a GPU is of a later generation than all that TensorFlow has kernels for.

    Args:
        capability: The GPU's compute capability, such as (9, 0), or None if it is not known.
        built_for: The `cuda_compute_capabilities` of TensorFlow's build, such as "sm_75" and
            "compute_80". The kernels for 8.0 also serve 8.6 and 8.9.
    """
    if capability is None:
        return False
    generations = [int(name.partition("_")[2]) // 10 for name in built_for]
    return all(capability[0] > generation for generation in generations)


def keep_compiled(folder: Path | None = None) -> None:
    """Gives the driver's cache of kernels its largest size, and moves it to `folder` if given.

    The driver's own folder is under the home folder, which a container loses when it ends. A
    variable that the user has set is left as it is. The driver reads them only once, so call this
    before TensorFlow looks for GPUs.
    """
    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(_LARGEST_CACHE_BYTES))
    if folder is not None:
        os.environ.setdefault("CUDA_CACHE_PATH", str(folder))


def cache_folder() -> Path | None:
    """Returns the folder in which the driver keeps kernels, or None if it is told to keep none."""
    if os.environ.get("CUDA_CACHE_DISABLE") == "1":
        return None
    return Path(os.environ.get("CUDA_CACHE_PATH") or os.path.expanduser("~/.nv/ComputeCache"))
