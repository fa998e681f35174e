"""Keeps a command's standard output for its results, so that another program can parse it."""

import os
import sys
from typing import TextIO

_STDOUT = 1
_STDERR = 2


def reserve_stdout() -> TextIO:
    """Returns a file that writes to standard output, and sends all other output to standard error.

    That includes what an environment prints, even from native code. It is never undone.
    """
    sys.stdout.flush()
    results = os.fdopen(os.dup(_STDOUT), "w")
    os.dup2(_STDERR, _STDOUT)
    return results
