"""Checks that this machine's Python, CPU and kernel can run Sluice."""

import platform
import re
import sys
from pathlib import Path

from .finding import Finding

_PYTHON = (3, 11)
_OLDEST_KERNEL = (5, 7)  # The first that lets any user tie a socket to the loopback device.


def examine() -> Finding:
    """Reports the first problem with the platform, or that there is none."""
    description = f"Linux {platform.release()} on x86_64, Python {platform.python_version()}"
    if sys.version_info[:2] != _PYTHON:
        return Finding("platform", "fault", f"{description}.", "Use Python 3.11, as Reverb needs.")
    if "avx" not in Path("/proc/cpuinfo").read_text().split():
        return Finding(
            "platform",
            "fault",
            f"{description}, on a CPU without AVX.",
            "TensorFlow needs AVX. In a virtual machine, pass the host's CPU through.",
        )
    if _kernel_version() < _OLDEST_KERNEL:
        return Finding(
            "platform",
            "warning",
            f"{description}, which may not keep a server on loopback.",
            "Use Linux 5.7 or later, or --listen=all on a trusted network.",
        )
    return Finding("platform", "ok", f"{description}.")


def _kernel_version() -> tuple[int, ...]:
    numbers = re.findall(r"\d+", platform.release())
    return tuple(int(number) for number in numbers[:2])
