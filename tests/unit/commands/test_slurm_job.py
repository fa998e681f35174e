"""What a Slurm job asks for, and how its batch step starts the roles and ends."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.slurm import preemption, script, variables
from sluice.slurm.announcements import announced_addresses, announcement
from sluice.slurm.job import srun_command
from sluice.slurm.part_order import carry_over_warnings
from sluice.slurm.resources import JobRequest, options_by_role, parse_extra_option
from sluice_client.errors import SluiceError
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.processes import cli


@pytest.fixture(scope="module")
def task():
    config = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "actors": {"count": 5}}
    return make_task(loader.load(config))


def test_one_node_has_two_cpus_each_for_learner_and_server_and_one_for_each_actor(task):
    parts = options_by_role(JobRequest(job_name="mine"), task)
    expected = {"nodes": "1", "ntasks": "1", "cpus-per-task": "9", "job-name": "mine"}
    assert parts == {"learner": expected}


def test_a_spread_job_has_a_part_for_each_role(task):
    parts = options_by_role(JobRequest(job_name="mine", spread=True, shards=3, time="5"), task)
    sizes = [(role, part["ntasks"], part["cpus-per-task"]) for role, part in parts.items()]
    assert sizes == [("learner", "1", "2"), ("server", "3", "2"), ("actor", "5", "1")]
    assert {part["time"] for part in parts.values()} == {"5"}


def test_a_users_memory_option_replaces_sluices_only_for_its_role(task):
    extra = parse_extra_option("--sbatch", "server:--mem-per-gpu=9G")
    request = JobRequest(job_name="mine", spread=True, memory="4G", extra_options=[extra])
    parts = options_by_role(request, task)
    assert [name for name in parts["server"] if "mem" in name] == ["mem-per-gpu"]
    assert parts["learner"]["mem"] == "4G"


def _parts(task, *extras, environment=None, **request):
    return options_by_role(
        JobRequest(
            extra_options=[parse_extra_option("--sbatch", extra) for extra in extras],
            default_options=variables.default_options(environment or {}),
            **request,
        ),
        task,
    )


@given(
    memory=st.sampled_from([None, "16G"]),
    extras=st.lists(
        st.builds(
            "{}--{}=1G".format,
            st.sampled_from(["", "learner:", "server:", "actor:"]),
            st.sampled_from(["mem", "mem-per-cpu", "mem-per-gpu"]),
        )
    ),
    variable=st.sampled_from(["OTHER", "SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU"]),
)
def test_no_part_has_or_inherits_a_second_memory_option(task, memory, extras, variable):
    parts = _parts(task, *extras, environment={variable: "2G"}, spread=True, memory=memory, gpus=1)
    inherited = set()
    for options in parts.values():
        own = {name for name in options if name.startswith("mem")}
        assert len(own) <= 1
        assert inherited <= own
        inherited = own & {"mem"}


def test_one_roles_option_reaches_another_only_with_a_warning(task):
    parts = _parts(task, "learner:--qos=high", spread=True)
    assert list(parts)[-1] == "learner"
    assert carry_over_warnings(parts) == []
    [warning] = carry_over_warnings(_parts(task, "actor:--qos=low", spread=True, memory="1G"))
    assert "--sbatch=learner:--qos=" in warning


def test_the_script_tells_the_batch_step_the_order_of_its_parts(task, tmp_path):
    text = script.render(task.config, tmp_path, tmp_path, _parts(task, spread=True, memory="16G"))
    assert '--mem="16G"' in text.split("#SBATCH hetjob")[2]
    assert " --roles=server,actor,learner " in text


@pytest.mark.parametrize(
    ("extra", "replaced"), [("--cpus-per-gpu=4", "cpus-per-task"), ("--gpus-per-node=2", "gres")]
)
def test_a_users_option_replaces_sluices_way_to_say_the_same(task, extra, replaced):
    assert replaced in _parts(task, gpus=1)["learner"]
    assert replaced not in _parts(task, extra, gpus=1)["learner"]


def test_an_option_that_counts_by_gpu_goes_only_to_the_roles_that_have_one(task):
    parts = _parts(task, "--mem-per-gpu=9G", spread=True, gpus=1)
    assert [role for role in parts if "mem-per-gpu" in parts[role]] == ["learner"]
    assert "mem-per-cpu" in parts["server"]


def test_a_variable_of_sbatch_counts_only_where_no_flag_does(task):
    environment = {"SBATCH_PARTITION": "cpu", "SBATCH_JOB_NAME": "mine", "SBATCH_TIMELIMIT": "9"}
    parts = _parts(task, "learner:--partition=gpu", environment=environment, spread=True, time="5")
    assert [part["partition"] for part in parts.values()] == ["gpu", "cpu", "cpu"]
    assert {(part["job-name"], part["time"]) for part in parts.values()} == {("mine", "5")}
    assert variables.for_sbatch(environment) == {}


def test_a_job_inherits_nothing_that_describes_the_job_that_submits_it():
    kept = {"SLURM_JOB_ID": "7", "SLURM_CONF": "slurm.conf", "PATH": "/bin"}
    stale = {"SLURM_MEM_PER_NODE": "9", "SLURM_CPU_BIND": "0x1", "SLURM_GPUS_HET_GROUP_1": "1"}
    assert variables.for_sbatch(kept | stale) == kept


def test_srun_sees_only_the_resources_that_are_given_by_part():
    kept = {"SLURM_JOB_ID": "7", "SLURM_NTASKS_HET_GROUP_1": "2", "SLURM_GPUS_HET_GROUP_0": "1"}
    dropped = "MEM_PER_NODE MEM_PER_CPU MEM_PER_CPU_HET_GROUP_1 NTASKS_PER_NODE GPUS LABELIO"
    environment = kept | {f"SLURM_{name}": "1" for name in dropped.split()}
    assert variables.for_srun(environment) == kept


def test_srun_is_given_cpus_per_task_only_if_its_part_has_them():
    environment = {"SLURM_CPUS_PER_TASK_HET_GROUP_0": "2"}
    assert "--cpus-per-task=2" in srun_command("server", 0, [], environment)
    command = srun_command("learner", 2, [], environment)
    assert "--het-group=2" in command
    assert not [word for word in command if word.startswith("--cpus")]


class _Waited(Exception):
    """Stands for the signal with which Slurm ends a grace time."""


@pytest.mark.parametrize(
    ("outcome", "squeue_says", "waits"),
    [
        (143, "RUNNING   2030-01-02T03:04:05", True),
        (SluiceError("A step ended early."), "RUNNING   2030-01-02T03:04:05", True),
        (143, "SIGNALING   2030-01-02T03:04:05", True),
        (0, "RUNNING   2030-01-02T03:04:05", False),
        (143, "COMPLETING   2030-01-02T03:04:05", False),
        (1, "RUNNING   N/A", False),
        (1, None, False),
    ],
    ids=["preempted", "starting", "signaling", "finished", "cancelled", "failed", "no_squeue"],
)
def test_only_an_unfinished_job_in_its_grace_time_waits(
    monkeypatch, tmp_path, outcome, squeue_says, waits
):
    if squeue_says is not None:
        (tmp_path / "squeue").write_text(f"#!/bin/sh\necho '{squeue_says}'\n")
        (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(preemption, "signal", mock.Mock())
    monkeypatch.setattr(preemption, "time", mock.Mock(**{"sleep.side_effect": _Waited}))
    inner = cli.Command("", mock.Mock(), mock.Mock(side_effect=[outcome]))
    run = preemption.outlasting_grace_time(inner).run
    if waits:
        with pytest.raises(_Waited):
            run(None, None)
    else:
        assert run(None, None) == outcome


@pytest.mark.parametrize(("folder", "pattern"), [("a%j", "a%%j"), (r"a%j\b", r"a%j\\\\b")])
def test_slurm_fills_in_nothing_in_the_logs_path(task, tmp_path, folder, pattern):
    text = script.render(task.config, tmp_path / folder, tmp_path, {"learner": {}})
    assert f'#SBATCH --output="{tmp_path}/{pattern}/slurm.log"\n' in text


@given(st.permutations(range(12)))
def test_the_servers_addresses_come_in_shard_order_once_the_last_line_is_whole(order):
    lines = [announcement(shard, 12, f"node:{8000 - shard}") + "\n" for shard in order]
    output = "a prolog's greeting\n" + "".join(lines)
    assert announced_addresses(output) == [f"node:{8000 - shard}" for shard in range(12)]
    assert announced_addresses(output[:-2]) is None
    assert announced_addresses("") is None
