"""The limit on an environment's constructor, in real processes."""

import signal
import sys
import time

import pytest

from sluice_client.errors import WaitTimeout
from sluice_core.processes import construction, watchdog
from tests.support.processes import Process, until

# A command that makes an environment which hangs, with waits that are shorter than the real ones.
COMMAND = """
import sys
from sluice_core.processes import cli, construction, watchdog
from tests.support.unruly_envs import Stuck

construction._LEAST_SECONDS = construction._LAST_RESORT_MARGIN_SECONDS = 0.5
watchdog.ESCAPE_SECONDS = 0.5

def run(flags, stop):
    with construction.time_limit("Stuck-v0", float(sys.argv[2])):
        Stuck(sys.argv[1])

cli.main("stuck", cli.Command("", lambda flags: None, run), [])
"""


def stuck(where, seconds):
    return Process(sys.executable, "-c", COMMAND, where, seconds)


@pytest.mark.parametrize(("where", "message"), [("c", "gave up making"), ("gil", "Timeout")])
def test_a_constructor_that_hangs_in_native_code_times_out_and_shows_where(where, message):
    with stuck(where, seconds=0.1) as command:
        assert command.wait() in (1, 3)
    assert message in command.output
    assert "unruly_envs.py" in command.output


@pytest.mark.parametrize("where", ["python", "c"])
def test_ctrl_c_ends_a_constructor_that_hangs_and_no_save_is_claimed(where):
    with stuck(where, seconds=1000) as command:
        command.says("stuck")
        command.popen.send_signal(signal.SIGINT)
        assert command.wait() == 130
    assert command.output == "stuck\n"


def test_a_second_ctrl_c_ends_a_constructor_that_holds_the_gil():
    def interrupt():
        command.popen.send_signal(signal.SIGINT)
        return command.popen.poll() is not None

    with stuck("gil", seconds=1000) as command:
        command.says("stuck")
        until(interrupt, "the command to end")


def test_a_script_gets_an_error_and_its_signal_back(monkeypatch):
    monkeypatch.setattr(construction, "_LEAST_SECONDS", 0.1)
    with (
        pytest.raises(WaitTimeout, match=r"Stuck-v0 after 0\.1 s.*env\.step_timeout_seconds"),
        construction.time_limit("Stuck-v0", 0.1),
    ):
        time.sleep(3600)
    assert watchdog.is_available()
