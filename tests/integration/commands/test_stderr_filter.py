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


SAVE_AFTER_SIGTERM = """
import os, sys, time, psutil
from sluice_core.processes.stderr_filter import filtered_stderr
with filtered_stderr():
    print("training", file=sys.stderr)
    (child,) = psutil.Process().children()
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
    child.terminate()
    psutil.wait_procs([child], timeout=0.3)
    print("saved", file=sys.stderr)
"""


def test_lines_still_pass_after_a_sigterm_to_every_process(run_dir):
    with Process(sys.executable, "-c", SAVE_AFTER_SIGTERM, run_dir) as process:
        process.says("training")
        run_dir.mkdir()
        assert process.succeeds().output == "training\nsaved\n"
