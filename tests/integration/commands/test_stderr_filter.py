"""The filter of a process's own standard error."""

import sys

from tests.support.processes import Process

CRASH = """
import os
from sluice_core.processes.stderr_filter import filtered_stderr
with filtered_stderr():
    os.write(2, b"Gym has been unmaintained since 2022\\nCheck failed: the cause\\n")
    os.kill(os.getpid(), 9)
"""


def test_harmless_lines_are_dropped_and_the_last_words_before_a_crash_are_not():
    with Process(sys.executable, "-c", CRASH) as process:
        process.says("the cause")
    assert process.output == "Check failed: the cause\n"
