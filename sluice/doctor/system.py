"""Checks the platform."""

import platform
import re
import sys
from pathlib import Path

from .finding import Finding


def examine() -> Finding:
    found = f"Linux {platform.release()} on x86_64, Python {platform.python_version()}"
    if sys.version_info[:2] != (3, 11):
        return Finding("platform", "fault", f"{found}.", "Use Python 3.11, as Reverb needs.")
    if "avx" not in Path("/proc/cpuinfo").read_text().split():
        return Finding(
            "platform",
            "fault",
            f"{found}, on a CPU without AVX.",
            "TensorFlow needs AVX. In a virtual machine, pass the host's CPU through.",
        )
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 7):
        return Finding("platform", "warning", f"{found}, which may not keep a server on loopback.",
                       "Use Linux 5.7 or later, or --listen=all on a trusted network.")  # fmt: skip
    return Finding("platform", "ok", f"{found}.")
