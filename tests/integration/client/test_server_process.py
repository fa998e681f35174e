"""A `ReplayServer` lasts as long as the script that made it, however that script ends."""

import concurrent.futures
import os
import signal
import sys

import psutil
import pytest

from sluice import ReplayServer, SluiceError
from sluice.server_process import departures
from sluice_core.runs import locks, run_folder
from tests.support import processes

PREAMBLE = """
import collections, multiprocessing, os, signal, sys, threading, time
from sluice import BlockObserver, ReplayServer

Step = collections.namedtuple("Step", ["step_type", "number"])
fork = multiprocessing.get_context("fork")

def write(server):
    observer = BlockObserver(server, timeout_seconds=30)
    for number in range(10):
        observer(Step(1, number))
    return observer
"""


def script(text, run_dir):
    return processes.Process(sys.executable, "-c", PREAMBLE + text, run_dir)


def saved_steps(run_dir):
    return sum(message.kinds.size for message in processes.journaled(run_dir))


def server_processes(parent_pid):
    children = psutil.Process(parent_pid).children()
    return [child for child in children if "sluice.server_process" in child.cmdline()]


KILLED = """
server = ReplayServer({}, run_dir=sys.argv[1])
write(server).flush()
fork.Process(target=time.sleep, args=(600,)).start()
print("ready", flush=True)
time.sleep(600)
"""


def test_a_killed_scripts_server_saves_and_ends_although_a_worker_lives_on(run_dir):
    with script(KILLED, run_dir) as process:
        process.says("ready")
        (server,) = server_processes(process.pid)
        process.popen.kill()
        processes.until(lambda: server not in process.group(), "the server to end")
        assert len(process.group()) == 1
    assert saved_steps(run_dir) == 10


def test_a_new_server_waits_for_the_folder_of_one_that_is_departing(run_dir, port, caplog):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with (
            departures.announced(port, str(run_dir)),
            locks.locked(run_dir / run_folder.SERVER_LOCK, "server"),
        ):
            starting = pool.submit(ReplayServer, {}, run_dir=run_dir)
            processes.until(lambda: "still saving" in caplog.text or starting.done(), "the wait")
        starting.result().close()


SIGNALLED = """
made = []
thread = threading.Thread(target=lambda: made.append(ReplayServer({}, run_dir=sys.argv[1])))
thread.start()
thread.join()
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, signal.default_int_handler)
for number in (signal.SIGINT, signal.SIGTERM):
    try:
        os.killpg(0, number)
        time.sleep(600)
    except KeyboardInterrupt:
        write(made[0]).flush()
write(made[0])
os.killpg(0, signal.SIGINT)
time.sleep(600)
"""


def test_a_server_outlasts_its_thread_and_caught_signals_and_saves_at_an_uncaught_one(run_dir):
    with script(SIGNALLED, run_dir) as process:
        assert process.wait() == -signal.SIGINT
        assert not process.group()
    assert saved_steps(run_dir) == 30


OUTLIVED = """
def write_late(server):
    time.sleep(0.3)
    write(server)

def serve_in_worker():
    write(ReplayServer({}, run_dir=sys.argv[1]))

worker = fork.Process(target=serve_in_worker)
worker.start()
worker.join()
server = ReplayServer({}, run_dir=sys.argv[1])
fork.Process(target=write_late, args=(server,)).start()
"""


def test_a_server_that_is_left_open_closes_after_the_observers_and_workers(run_dir):
    with script(OUTLIVED, run_dir) as process:
        process.succeeds()
        assert not process.group()
    assert saved_steps(run_dir) == 20


UNGUARDED = """
import os, gymnasium, sluice
from gymnasium.envs.classic_control import PendulumEnv
print("ran", flush=True)
gymnasium.register("OnlyHere-v0", PendulumEnv)
with sluice.ReplayServer({"env": {"id": "OnlyHere-v0"}, "agent": {"type": "sac"}}, run_dir="run"):
    os.chdir("/")
"""


def test_a_script_named_like_a_role_runs_once_and_serves_an_environment_of_its_own(tmp_path):
    (tmp_path / "replay_server.py").write_text(UNGUARDED)
    (tmp_path / "learner.py").write_text("raise SystemExit('This is not Sluice')")
    environment = {"PYTHONPATH": str(tmp_path)}
    with processes.Process(
        sys.executable, "replay_server.py", cwd=tmp_path, env=environment
    ) as process:
        assert process.succeeds().stdout == "ran\n"
    assert (tmp_path / "run/replay/journal").is_dir()


def test_a_server_that_is_killed_is_reported_at_once_and_by_close(caplog):
    others = server_processes(os.getpid())
    server = ReplayServer({})
    (process,) = set(server_processes(os.getpid())) - set(others)
    process.kill()
    processes.until(lambda: "was ended by SIGKILL" in caplog.text, "the report")
    with pytest.raises(SluiceError, match="was ended by SIGKILL"):
        server.close()
    server.close()


def test_a_server_that_cannot_start_raises_its_own_error_and_leaves_no_process():
    others = server_processes(os.getpid())
    with pytest.raises(SluiceError, match="loopback or all, but it is 'nowhere'") as refusal:
        ReplayServer({}, listen="nowhere")
    assert isinstance(refusal.value, ValueError)
    assert server_processes(os.getpid()) == others
