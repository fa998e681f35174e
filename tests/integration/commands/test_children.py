"""Supervision of real child processes, each of which runs one line of Python."""

import signal

import pytest

from sluice_core.config import loader
from sluice_core.processes.child_group import ChildGroup, failure_code
from tests.support.processes import tiny, until


def start(group, statement):
    """A child is a module, and `timeit` is one that runs any statement."""
    return group.start("child", "timeit", ["-n1", "-r1", f"import os, time; {statement}"])


def poll_until(child, condition):
    def polled():
        child.poll()
        return condition()

    until(polled, "the child")


def as_command(expression):
    """A statement that runs a Sluice command, whose exit code is the value of the expression."""
    command = f"cli.Command('', lambda flags: None, lambda flags, stop: {expression})"
    return f"from sluice_core.processes import cli; cli.main('child', {command}, [])"


@pytest.mark.parametrize(("code", "runs"), [(1, 2), (2, 1)])
def test_a_crash_is_restarted_up_to_the_limit_and_a_config_error_is_not(code, runs):
    lines = []
    config = loader.load(tiny("ppo", max_restarts=1))
    with ChildGroup(config, lines.append, stop_seconds=None) as group:
        child = start(group, as_command(f"print('ran') or {code}"))
        poll_until(child, lambda: child.exit_code is not None)
    assert lines == ["[child] ran"] * runs
    assert failure_code(group.children) == code


@pytest.mark.parametrize(
    "statement", ["import ctypes; ctypes.CDLL(None).exit(0)", "os._exit(2)", "os._exit(143)"]
)
def test_an_exit_that_sluice_did_not_make_is_a_crash_whatever_its_code(statement):
    lines = []
    config = loader.load(tiny("ppo", max_restarts=1))
    with ChildGroup(config, lines.append, stop_seconds=None) as group:
        child = start(group, f"print('ran'); {statement}")
        poll_until(child, lambda: child.exit_code is not None)
    assert lines == ["[child] ran"] * 2
    assert failure_code(group.children) == 1


def test_a_child_that_will_not_stop_is_killed_and_not_restarted(caplog):
    with ChildGroup(loader.load(tiny("ppo")), print, stop_seconds=0.1) as group:
        child = start(group, "time.sleep(100)")
    assert child.exit_code == -signal.SIGKILL
    assert "Killing it" in caplog.text


def test_a_stop_cancels_a_restart_that_is_pending(caplog):
    with ChildGroup(loader.load(tiny("ppo")), print, stop_seconds=None) as group:
        child = start(group, "os._exit(1)")
        poll_until(child, lambda: "Restarting it" in caplog.text)
    assert child.exit_code == 143
    assert failure_code(group.children) is None
