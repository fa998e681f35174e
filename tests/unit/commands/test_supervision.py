"""The rules by which a supervisor restarts, judges and briefs its children."""

import io
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_core.processes import child_environment, exit_codes
from sluice_core.processes.heartbeat import SilenceTimer
from sluice_core.processes.output_relay import relay_output
from sluice_core.processes.restarts import RestartPolicy

ROOT = Path(__file__).resolve().parents[3]


def test_the_delay_before_a_restart_doubles_up_to_eight_seconds():
    policy = RestartPolicy(max_restarts=8)
    delays = [policy.record_crash(now) for now in range(9)]
    assert delays == [0.25, 0.5, 1, 2, 4, 8, 8, 8, None]


def test_with_no_restarts_the_first_crash_is_the_last():
    assert RestartPolicy(max_restarts=0).record_crash(0) is None


@given(st.integers(0, 5), st.lists(st.integers(0, 2000), max_size=20).map(sorted))
def test_only_the_crashes_of_the_last_ten_minutes_use_up_restarts(max_restarts, times):
    policy = RestartPolicy(max_restarts)
    for index, now in enumerate(times):
        recent = [time for time in times[: index + 1] if now - time <= 600]
        assert (policy.record_crash(now) is None) == (len(recent) > max_restarts)


@pytest.mark.parametrize(
    ("code", "is_failure", "is_restarted"),
    [
        (0, False, False),
        (129, False, False),
        (130, False, False),
        (143, False, False),
        (1, True, True),
        (-signal.SIGKILL, True, True),
        (-signal.SIGTERM, True, True),
        (2, True, False),
        (3, True, False),
    ],
)
def test_only_a_crash_is_worth_a_restart(code, is_failure, is_restarted):
    assert exit_codes.is_failure(code) == is_failure
    assert exit_codes.restart_may_help(code) == is_restarted


@pytest.mark.parametrize(
    ("child_codes", "code"),
    [([], None), ([0, 143], None), ([0, -9], 1), ([77], 1), ([1, 3], 3), ([3, 2, 1], 2)],
)
def test_a_supervisor_exits_with_its_childrens_most_telling_failure(child_codes, code):
    assert exit_codes.of_supervisor(child_codes) == code


def test_silence_adds_up_until_a_heartbeat():
    silence = SilenceTimer(now=100)
    silence.advance(100.25)
    silence.advance(100.75)
    assert silence.seconds == 0.75
    silence.reset()
    silence.advance(101)
    assert silence.seconds == 0.25


def test_an_hour_for_which_the_supervisor_was_suspended_counts_as_a_second():
    silence = SilenceTimer(now=0)
    silence.advance(3600)
    assert silence.seconds == 1


def test_output_is_shown_with_the_childs_name_and_without_harmless_lines():
    output = io.BytesIO(b"first\nGym has been unmaintained since 2022\nnot \xff text")
    shown = []
    relay_output(output, "actor 0", shown.append)
    assert shown == ["[actor 0] first", "[actor 0] not \ufffd text"]
    assert output.closed


def test_output_is_read_to_its_end_although_the_terminal_has_gone():
    attempts = []

    def show(line):
        attempts.append(line)
        raise BrokenPipeError

    relay_output(io.BytesIO(b"a\nb\n"), "learner", show)
    assert len(attempts) == 2


def test_a_folder_that_would_hide_a_childs_package_is_searched_last(tmp_path, monkeypatch):
    users = tmp_path / "users"
    users.mkdir()
    (users / "learner.py").touch()
    folders = [str(users), str(ROOT), str(tmp_path / "library")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))
    for_actor = child_environment.child_environment("actors", heartbeat_pipe=9)
    for_learner = child_environment.child_environment("learner", heartbeat_pipe=9)
    assert for_actor["PYTHONPATH"].split(os.pathsep) == folders
    assert for_learner["PYTHONPATH"].split(os.pathsep) == folders[1:]

    monkeypatch.setattr(os, "environ", for_learner)
    monkeypatch.setattr(sys, "path", ["site-packages"])
    child_environment.add_user_folders_to_path()
    assert sys.path == ["site-packages", os.getcwd(), str(users)]


def test_a_child_knows_its_supervisor_and_does_not_pass_it_on(monkeypatch):
    variables = child_environment.child_environment("actors", heartbeat_pipe=9)
    monkeypatch.setattr(os, "environ", variables)
    assert child_environment.take_supervisor() == (os.getpid(), 9)
    assert child_environment.take_supervisor() is None
