"""Refuses, in the server image, the work that needs the rest of Sluice's dependencies.

That image is the `server` target of docker/Dockerfile. It has Reverb's compiled module, but not
TensorFlow's Python package, TF-Agents or onnxruntime.
"""

import os

from sluice_client.errors import ConfigError

_IMAGE_VARIABLE = "SLUICE_IMAGE"  # The Dockerfile sets it.


def require_full_installation(work: str, alternative: str = "") -> None:
    """Raises `ConfigError` in the server image, and does nothing anywhere else.

    Args:
        work: What was asked for, as the subject of a sentence.
        alternative: What else the user can do, as words that may follow "or".
    """
    if os.environ.get(_IMAGE_VARIABLE) != "server":
        return
    fix = "Use the cpu image (--target cpu)"
    if alternative:
        fix = f"{fix}, or {alternative}"
    raise ConfigError(f"{work} needs packages that the server image leaves out. {fix}.")
