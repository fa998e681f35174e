"""`sluice train`, as a user runs it."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import processes
from tests.support.processes import config_flag, finished, report, sluice, tiny

ENDLESS = {"learner__max_steps": 10**8, "learner__checkpoint_interval": 10**8}


@pytest.mark.parametrize(
    ("preset", "steps", "goal"),
    [
        ("ppo_cartpole", 100_000, 475),
        pytest.param("sac_pendulum", 20_000, -250, marks=pytest.mark.long),
    ],
)
def test_a_preset_learns_quietly_and_leaves_no_process(run_dir, preset, steps, goal):
    with sluice("train", f"--config={preset}", f"--run_dir={run_dir}") as train:
        lines = train.succeeds().output.splitlines()
        assert not train.group()
    expected = (
        "Serving at",
        "Training on the",
        "steps/s",
        "Saved ",
        "Finished",
        "Waiting for",
        "To watch",
    )
    assert [line for line in lines if not any(text in line for text in expected)] == []
    assert f"{steps:,}/{steps:,} steps" in lines[-2] and "\x1b" not in train.output
    result = report("eval", f"--run_dir={run_dir}", "--episodes=20")
    assert result["mean_return"] >= goal and result["episodes"] == 20
    evaluations = processes.metrics(run_dir, "evaluations.jsonl")
    best = report("eval", f"--run_dir={run_dir}", "--checkpoint=best")
    assert len(evaluations) > 1 and evaluations[-1]["env_steps"] == steps
    assert best["mean_return"] == max(line["mean_return"] for line in evaluations)
    assert report("inspect", f"--run_dir={run_dir}")["env_steps"] == steps
    events = EventAccumulator(str(run_dir / "tensorboard")).Reload().Scalars("mean_return")
    last = processes.metrics(run_dir)[-1]
    assert (events[-1].step, events[-1].value) == (steps, pytest.approx(last["mean_return"]))


@pytest.mark.long
def test_mujoco_trains_with_a_progress_bar_on_a_terminal(run_dir):
    ours, theirs = pty.openpty()
    flags = ["--config=ppo_halfcheetah", f"--run_dir={run_dir}", "--max_steps=1e4"]
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([processes.SLUICE, "train", *flags], stderr=theirs, env=env) as train:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # At its end.
            while True:
                screen += terminal.read(4096)
    assert train.returncode == 0
    assert all(text in screen.decode() for text in ("━", "10,000/10,000 steps", "steps/s", "left"))
    assert b"WARNING" not in screen


USERS_MODULE = """
if __name__ == "__main__":
    raise SystemExit("the wrong module")
OWNER = "user"
"""
# Added to an environment's module, this notes which of the user's modules each process can import.
NOTE_USERS_MODULES = """
import sys
import actors, learner, replay_server
program = Path(sys.argv[0]).parent.name if sys.argv[0].endswith("__main__.py") else "train"
found = [module.__name__ for module in (actors, learner, replay_server) if hasattr(module, "OWNER")]
Path(f"{program}.found").write_text(" ".join(found))
"""
ROLES = ("actors", "learner", "replay_server")


@pytest.fixture
def users_folder(tmp_path):
    """A working folder in which the user has a module with the name of each role."""
    for name in ROLES:
        (tmp_path / f"{name}.py").write_text(USERS_MODULE)
    return tmp_path


def test_a_users_own_modules_do_not_shadow_ours_and_their_environment_is_found(tmp_path, run_dir):
    for name in ROLES:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    shutil.copy(processes.ROOT / "tests/toy_envs.py", tmp_path / "mine.py")
    config = config_flag(tmp_path, tiny("ppo", env={"id": "mine:Counting-v0"}))
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": ".", "TF_USE_LEGACY_KERAS": "1"}}
    finished("train", config, f"--run_dir={run_dir}", **options).succeeds()
    script = "from sluice import BlockObserver, FlushingObserver, ReplayServer"
    with processes.Process(sys.executable, "-c", script, cwd=tmp_path) as user:
        user.succeeds()


@pytest.mark.long
def test_an_environment_can_import_the_users_modules_that_have_roles_names(users_folder, run_dir):
    toy_envs = (processes.ROOT / "tests/toy_envs.py").read_text()
    (users_folder / "mine.py").write_text(toy_envs + NOTE_USERS_MODULES)
    config = config_flag(users_folder, tiny("ppo", env={"id": "mine:Counting-v0"}))
    env = {"PYTHONPATH": ".", "TF_USE_LEGACY_KERAS": "1"}
    finished("train", config, f"--run_dir={run_dir}", cwd=users_folder, env=env).succeeds()
    assert processes.metrics(run_dir)[-1]["env_steps"] == 400
    assert (users_folder / "train.found").read_text().split() == list(ROLES)
    for role in ROLES:  # In a role's own process, that one name is Sluice's.
        others = [name for name in ROLES if name != role]
        assert (users_folder / f"{role}.found").read_text().split() == others


def test_a_script_imports_both_sluice_and_the_users_modules_beside_it(users_folder):
    script = users_folder / "script.py"
    script.write_text(
        "import actors\n"
        "from sluice import *\n"
        "ReplayServer('item_tables').close()\n"
        "import learner, replay_server\n"
        "print(actors.OWNER, learner.OWNER, replay_server.OWNER)\n"
    )
    with processes.Process(sys.executable, script) as user:
        assert user.succeeds().stdout == "user user user\n"


def test_a_command_finds_an_environment_in_a_module_with_its_roles_name(users_folder, port):
    shutil.copy(processes.ROOT / "tests/toy_envs.py", users_folder / "learner.py")
    config = tiny("ppo", env={"id": "learner:Counting-v0"}, connect_timeout_seconds=0.1)
    flags = config_flag(users_folder, config), f"--server_address=127.0.0.1:{port}", "--run_dir=run"
    learner = finished("learner", *flags, cwd=users_folder)
    assert "Gave up waiting for the replay server" in learner.output


@pytest.mark.parametrize(
    "target",
    [
        "group",
        "learner",
        "replay_server",
        pytest.param("launcher", marks=pytest.mark.long),
        pytest.param("actors", marks=pytest.mark.long),
    ],
)
def test_a_signal_to_any_role_flushes_saves_and_exits(tmp_path, run_dir, target):
    log = tmp_path / "log"
    log.mkdir()
    config = tiny("sac", env__kwargs={"log": str(log)}, actors__count=2, **ENDLESS)
    with sluice("train", config_flag(tmp_path, config), f"--run_dir={run_dir}") as train:
        processes.await_steps(train.address(), 300)
        if target == "group":
            os.killpg(train.pid, signal.SIGINT)
            train.says("Stopping")
            os.killpg(train.pid, signal.SIGINT)
        else:
            process = train if target == "launcher" else train.role(target)[0]
            os.kill(process.pid, signal.SIGTERM)
        assert train.wait() == (130 if target == "group" else 143) and not train.group()
    assert "Traceback" not in train.output
    assert ("A save is under way" in train.output) == (target == "group")
    saved = report("inspect", f"--run_dir={run_dir}")
    assert saved["ok"] and saved["env_steps"] >= 300
    assert saved["replay"]["steps"] == sum(map(len, processes.logged_steps(log).values()))


def test_killing_the_launcher_leaves_no_process_and_saves_the_run(tmp_path, run_dir):
    config = config_flag(tmp_path, tiny("ppo", **ENDLESS))
    with sluice("train", config, f"--run_dir={run_dir}") as train:
        processes.await_steps(train.address(), 96)
        second = finished("train", config, f"--run_dir={run_dir}")
        assert second.wait() == 2 and "in use" in second.output
        assert report("inspect", f"--run_dir={run_dir}")["ok"]
        train.popen.kill()
        processes.until(lambda: not train.group(), "the roles to exit")
    assert report("inspect", f"--run_dir={run_dir}")["env_steps"] >= 96


def test_ppo_finishes_although_each_role_is_killed(tmp_path, run_dir):
    config = tiny(
        "ppo",
        env__kwargs={"delay": 0.003},
        actors__count=2,
        actors__silence_seconds=2,
        learner__max_steps=3000,
        learner__checkpoint_interval=96,
    )
    with sluice("train", config_flag(tmp_path, config), f"--run_dir={run_dir}") as train:
        for steps, package in ((300, "actors"), (900, "replay_server"), (1500, "learner")):
            processes.await_steps(train.address(), steps)
            train.role(package)[0].kill()
        assert train.succeeds().output.count("Restarting it") == 3
    assert processes.metrics(run_dir)[-1]["env_steps"] == 3000
    assert max(line["first_ratio_error"] for line in processes.metrics(run_dir)) < 1e-4


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("segfault", "Segmentation fault"),
        pytest.param("hang_in_c", "native code", marks=pytest.mark.long),
        pytest.param("hang_with_gil", "frozen", marks=pytest.mark.long),
    ],
)
def test_an_environment_that_takes_its_actor_down_is_replaced(tmp_path, run_dir, fault, message):
    kwargs = {"fault": fault, "once": str(tmp_path / "once")}
    config = tiny("sac", env__kwargs=kwargs, env__step_timeout_seconds=1, actors__silence_seconds=2)
    train = finished("train", config_flag(tmp_path, config), f"--run_dir={run_dir}").succeeds()
    assert message in train.output and "Restarting it" in train.output
    assert report("inspect", f"--run_dir={run_dir}")["replay"]["steps"] == 400


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "RuntimeError: the simulator"),
        pytest.param("segfault", "in _misbehave", marks=pytest.mark.long),
    ],
)
def test_a_fault_that_repeats_ends_the_run_with_its_traceback_and_all_saved(
    tmp_path, run_dir, fault, message
):
    config = tiny(
        "sac",
        env__kwargs={"fault": fault, "fault_at": 80, "length": 99},
        max_restarts=1,
        actors__silence_seconds=2,
        **ENDLESS,
    )
    with sluice("train", config_flag(tmp_path, config), f"--run_dir={run_dir}") as train:
        assert train.wait() in (1, 3) and not train.group()
    assert message in train.output and "actor 0 failed" in train.output
    saved = report("inspect", f"--run_dir={run_dir}")
    assert saved["ok"] and saved["env_steps"] >= 100 and saved["replay"]["steps"] >= 100


@pytest.fixture
def released_run(run_dir):
    """A run that release 0.1 saved. Every later release must open it, so never make it again."""
    return shutil.copytree(processes.ROOT / "tests/released/data/run_format_1", run_dir)


@pytest.mark.long
def test_a_run_in_the_first_formats_opens_whole_and_continues(released_run):
    flag = f"--run_dir={released_run}"
    saved = report("inspect", flag)
    assert saved["ok"] and saved["env_steps"] == saved["replay"]["steps"] == 400
    assert report("eval", flag, "--episodes=1")["mean_return"] == 3
    before = processes.journaled_steps(released_run)
    train = finished("train", flag, "--max_steps=600", "--num_actors=2").succeeds()
    assert "Restored snapshot: 5 items" in train.output and "Resuming from step 400" in train.output
    after = processes.journaled_steps(released_run)
    assert after[:400] == before and len(set(after)) == 600
    assert report("inspect", flag)["updates"] == saved["updates"] + 20


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ("env.id=Pendulum-v1", "env.id"),
        ("env.kwargs.length=9", "env.kwargs"),
        ("agent.hidden_sizes=[9]", "agent.hidden_sizes"),
    ],
)
def test_a_change_that_cannot_work_is_refused_by_key_with_the_folder_untouched(
    released_run, change, key
):
    before = processes.fingerprint(released_run)
    extra = ["--set=env.kwargs={}"] if "Pendulum" in change else []
    train = finished("train", f"--run_dir={released_run}", f"--set={change}", *extra)
    assert train.wait() == 2 and key in train.output
    assert processes.fingerprint(released_run) == before


def test_fresh_starts_over_and_keeps_the_earlier_run(tmp_path, released_run):
    config = config_flag(tmp_path, tiny("ppo", learner__max_steps=96))
    finished("train", config, f"--run_dir={released_run}", "--fresh").succeeds()
    assert report("inspect", f"--run_dir={released_run}")["env_steps"] == 96
    (previous,) = released_run.glob("previous-*")
    assert report("inspect", f"--run_dir={previous}")["replay"]["steps"] == 400


def test_inference_alone_reports_returns_and_leaves_the_run_byte_for_byte(released_run):
    before = processes.fingerprint(released_run)
    actors = finished("actors", "--inference_only", f"--run_dir={released_run}", "--episodes=5")
    lines = actors.succeeds().stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"return": 3, "steps": 3}] * 5
    assert processes.fingerprint(released_run) == before
