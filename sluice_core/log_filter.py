"""Hides the harmless lines that TensorFlow, Reverb and Gym print."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator

_STDERR = 2  # The descriptor, since compiled libraries do not write through `sys.stderr`.

# Only lines that are known to be harmless are dropped, so no error can be.
HARMLESS_LINE = re.compile(
    r"Unable to register (cuDNN|cuFFT|cuBLAS) factory"
    r"|failed call to cuInit: (CUDA_ERROR_NO_DEVICE|UNKNOWN ERROR \((34|303)\))"
    r"|^\[reverb/cc/\S+\]\s+(Initializing TFRecord|Loading|Started replay|Shutting down|Stored"
    r"|Metadata for|Successfully loaded|Completed reading|Still reading|Table \S+ and \d+ items"
    r"|Initiating checkpoint|Using fallback|No checkpoints? found)"
    r"|SetPriority unimplemented for this stream"
    r"|^WARNING: All log messages before absl::InitializeLog"
    r"|^I0000 .* Compiled cluster using XLA"
    r"|^(Gym has been unmaintained|Please upgrade to Gymnasium|Users of this version of Gym"
    r"|See the migration guide at)"
)


@contextlib.contextmanager
def hide_harmless_lines() -> Iterator[None]:
    """Holds back this process's standard error, and prints all but the harmless lines on exit."""
    original = os.dup(_STDERR)
    with tempfile.TemporaryFile() as capture:
        os.dup2(capture.fileno(), _STDERR)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original, _STDERR)
            os.close(original)
            capture.seek(0)
            lines = capture.read().decode(errors="replace").splitlines(keepends=True)
            sys.stderr.writelines(line for line in lines if not HARMLESS_LINE.search(line))
