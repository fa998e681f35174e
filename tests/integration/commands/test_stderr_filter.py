"""The filter of a process's own standard error."""

import signal
import sys

import pytest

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


SAVE_AFTER_SIGNAL = """
import os, sys, time, psutil
from sluice_core.processes.stderr_filter import filtered_stderr
with filtered_stderr():
    print("training", file=sys.stderr)
    (child,) = psutil.Process().children()
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
    child.send_signal(int(sys.argv[2]))
    psutil.wait_procs([child], timeout=0.3)
    print("saved", file=sys.stderr)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_lines_still_pass_after_a_signal_to_every_process(run_dir, number):
    with Process(sys.executable, "-c", SAVE_AFTER_SIGNAL, run_dir, str(number.value)) as process:
        process.says("training")
        run_dir.mkdir()
        assert process.succeeds().output == "training\nsaved\n"


SIGTERM_AT_ONCE = """
import sys, psutil
from sluice_core.processes.stderr_filter import filtered_stderr
with filtered_stderr():
    psutil.Process().children()[0].terminate()
    print("saved", file=sys.stderr)
"""


def test_lines_still_pass_after_a_sigterm_while_the_filter_starts():
    with Process(sys.executable, "-c", SIGTERM_AT_ONCE) as process:
        assert process.succeeds().output == "saved\n"
