"""The batch scripts that `sluice slurm` writes, checked without a cluster."""

import os
import re
import shutil
import sys

import pytest

from sluice_core.config import loader
from tests.support.processes import ROOT, Process, finished

FLAGS = "slurm", "--config=ppo_cartpole", "--run_dir=run"


def test_the_shell_keeps_text_as_text(tmp_path):
    text = "a b'c\"d %j $(touch pwned) `touch pwned`"
    note = f"{text}\n#SBATCH --hold\n#PBS -h\r\n"
    (tmp_path / text).mkdir()
    # Only the command that submits has this folder on its path.
    modules = tmp_path / "modules"
    modules.mkdir()
    shutil.copy(ROOT / "tests/toy_envs.py", modules / "login_node_envs.py")
    config = {
        "env": {"id": "login_node_envs:Counting-v0", "kwargs": {"once": note}},
        "agent": {"type": "ppo"},
    }
    (tmp_path / "in.yaml").write_text(loader.to_yaml(loader.load(config)))
    flags = "--config=in.yaml", f"--run_dir={text}", f"--job_name={text}", "--dry_run"
    slurm = finished("slurm", *flags, cwd=tmp_path, env={"PYTHONPATH": str(modules)})
    script = slurm.succeeds().stdout
    assert '#SBATCH --job-name="a b\'c\\"d %j $(touch pwned) `touch pwned`"\n' in script
    assert "%%j" in script and not re.search(r"^#(PBS|SBATCH --hold)|\r", script, re.MULTILINE)
    # The job finds no such environment, after it has read its config and before it trains.
    with Process("sh", "-c", script, env={"SLURM_JOB_ID": "7"}) as job:
        assert job.wait() == 2 and "cannot make" in job.output
    assert loader.load(tmp_path / text / "slurm-7.yaml").env.kwargs == {"once": note}
    assert not list(tmp_path.rglob("pwned"))


def test_a_spread_job_asks_for_each_role_apart(tmp_path):
    flags = "--listen=all --shards=3 --num_actors=50 --gpus=2 --partition=cpu --dry_run"
    more = "--sbatch=learner:--partition=gpu", "--sbatch=server:--mem=9G", "--sbatch=--exclusive"
    script = finished(*FLAGS, *flags.split(), *more, cwd=tmp_path).succeeds().stdout
    learner, actor, server = (
        dict(re.findall(r'^#SBATCH --([\w-]+)(?:="(.*)")?$', part, re.MULTILINE))
        for part in script.split("#SBATCH hetjob")
    )
    assert (learner["gres"], learner["partition"]) == ("gpu:2", "gpu") and "device: gpu" in script
    assert (server["ntasks"], server["mem"]) == ("3", "9G") and "mem-per-cpu" not in server
    assert (actor["ntasks"], actor["partition"]) == ("50", "cpu") and "gres" not in actor
    assert all({"requeue", "exclusive"} <= part.keys() for part in (learner, server, actor))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--job_name=a\n#SBATCH --hold", "line break"),
        ("--run_dir=a\rb", "line break"),
        ("--sbatch=--comment=a\nb", "line break"),
        ("--sbatch=-A lab", "long option"),
        ("--sbatch=actor:--mem=1G", "On one node"),
        ("--shards=2", "--listen=all"),
        ("--memory=much", "such as 16G"),
    ],
)
def test_what_cannot_be_submitted_is_refused(tmp_path, flag, message):
    process = finished(*FLAGS, flag, "--dry_run", cwd=tmp_path)
    assert process.wait() == 2 and message in process.output and not process.stdout


def test_a_machine_without_slurm_is_told_so(tmp_path):
    process = finished(*FLAGS, cwd=tmp_path, env={"PATH": os.path.dirname(sys.executable)})
    assert process.wait() == 2 and "sbatch is not on PATH" in process.output
