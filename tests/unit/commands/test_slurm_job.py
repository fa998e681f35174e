"""What a Slurm job asks for, and how its batch step finds the servers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.slurm import script
from sluice.slurm.announcements import announced_addresses, announcement
from sluice.slurm.resources import JobRequest, options_by_role, parse_extra_option
from sluice_core.config import loader
from sluice_core.envs.task import make_task


@pytest.fixture(scope="module")
def task():
    config = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "actors": {"count": 5}}
    return make_task(loader.load(config))


def test_one_node_has_two_cpus_each_for_learner_and_server_and_one_for_each_actor(task):
    parts = options_by_role(JobRequest(job_name="mine"), task)
    expected = {"nodes": "1", "ntasks": "1", "cpus-per-task": "9", "job-name": "mine"}
    assert parts == {"learner": expected}


def test_a_spread_job_has_its_parts_in_the_order_that_the_batch_step_expects(task):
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
