"""`sluice slurm` on a real cluster, whose nodes are namespaces."""

import time

import pytest

from sluice_core.config import loader
from tests.deploy.hosts import audit
from tests.deploy.slurm_cluster import Cluster
from tests.support import processes
from tests.support.processes import SLUICE, until

HOSTILE = """a b'c"d %j %% $(touch pwned) `touch pwned` #x; é"""


@pytest.fixture
def nodes():
    return 1


@pytest.fixture
def settings():
    return "DefMemPerCPU=1000"


@pytest.fixture
def cluster(network, tmp_path, nodes, settings):
    cluster = Cluster(network, tmp_path, nodes, settings)
    yield cluster
    cluster.close()
    for log in tmp_path.glob("*/slurm.log"):
        print(log.read_text()[-6000:])


def _await_steps(run_dir, steps):
    def reached():
        lines = processes.metrics(run_dir) if (run_dir / "metrics.jsonl").exists() else []
        return lines and lines[-1]["env_steps"] >= steps

    until(reached, f"{steps} steps")


@pytest.mark.parametrize(
    ("nodes", "flags", "interruption"),
    [
        (1, [], "requeue"),
        (1, [], "preempt"),
        (3, ["--listen=all"], "requeue"),
        (3, ["--listen=all", "--shards=2"], "requeue"),
        (1, ["--partition=grace", "--sbatch=--signal=B:TERM"], "preempt"),
        (3, ["--partition=grace", "--listen=all", "--memory=3G"], "preempt"),
    ],
    ids=["one_node", "preempted", "spread", "shards", "warned", "spread_grace"],
)
def test_a_job_that_is_interrupted_half_way_finishes(
    cluster, tmp_path, run_dir, flags, interruption
):
    log = tmp_path / "log"
    log.mkdir()
    config = processes.tiny(
        "sac",
        actors__count=2,
        learner__max_steps=4000,
        env__kwargs={"log": str(log), "delay": 0.005},
    )
    job = cluster.submit(processes.config_flag(tmp_path, config), f"--run_dir={run_dir}", *flags)
    _await_steps(run_dir, 2000)
    if interruption == "requeue":
        cluster.run("scontrol", "requeue", job)
    else:
        cluster.preempt()
    cluster.release(job)
    assert cluster.end_of(job) == {"COMPLETED"}
    output = (run_dir / "slurm.log").read_text()
    lines = processes.metrics(run_dir)
    stopped_at = max(line["env_steps"] for line in lines if line["start"] == 0)
    assert 2000 <= stopped_at < 4000 and f"Resuming from step {stopped_at}," in output
    assert lines[-1]["env_steps"] >= 4000 and lines[-1]["start"] == 1
    shards = [run_dir, *run_dir.glob("shard-*")]
    assert len(shards) == 1 + ("--shards=2" in flags) and all(map(processes.journaled, shards))
    print(f"stopped at {stopped_at}, audited {audit(shards, log)}")


def test_a_job_on_one_node_trains_through_its_grace_time_and_resumes(cluster, tmp_path, run_dir):
    """Slurm's first signal goes only to the steps of srun, and this job has none."""
    log = tmp_path / "log"
    log.mkdir()
    config = processes.tiny(
        "sac", learner__max_steps=1_000_000, env__kwargs={"log": str(log), "delay": 0.005}
    )
    job = cluster.submit(
        processes.config_flag(tmp_path, config), f"--run_dir={run_dir}", "--partition=grace"
    )
    _await_steps(run_dir, 200)
    cluster.preempt()
    cluster.release(job)
    stopped_at = processes.metrics(run_dir)[-1]["env_steps"]
    assert stopped_at > 500
    _await_steps(run_dir, stopped_at + 200)
    cluster.run("scancel", job)
    cluster.await_stop(job)
    assert f"Resuming from step {stopped_at}," in (run_dir / "slurm.log").read_text()
    audit([run_dir], log)


@pytest.mark.parametrize("nodes", [3])
def test_a_preempted_job_that_forbids_requeueing_saves_and_ends(cluster, tmp_path, run_dir):
    config = processes.config_flag(tmp_path, processes.tiny("sac", learner__max_steps=1_000_000))
    flags = "--listen=all", "--partition=grace", "--sbatch=--no-requeue"
    job = cluster.submit(config, f"--run_dir={run_dir}", *flags)
    _await_steps(run_dir, 200)
    cluster.preempt()
    assert cluster.await_stop(job) == {"PREEMPTED"}
    assert "[learner] Saved step" in (run_dir / "slurm.log").read_text()


@pytest.mark.parametrize("nodes", [3])
def test_a_cancelled_job_lets_a_slow_actor_flush(cluster, tmp_path, run_dir):
    """The signal also reaches srun, which must not kill its tasks while they save."""
    log = tmp_path / "log"
    log.mkdir()
    config = processes.tiny(
        "sac", actors__envs_per_actor=1, env__kwargs={"log": str(log), "delay": 6, "length": 100}
    )
    job = cluster.submit(
        processes.config_flag(tmp_path, config), f"--run_dir={run_dir}", "--listen=all"
    )
    until(lambda: any(log.iterdir()), "the first step")
    time.sleep(1)
    cluster.run("scancel", job)
    until(lambda: not cluster.run("squeue", "-h"), "the job to end")
    assert audit([run_dir], log) >= 2


@pytest.mark.parametrize("nodes", [3])
def test_a_job_that_is_cancelled_in_its_grace_time_stays_cancelled(cluster, tmp_path, run_dir):
    """The pre-emption comes as soon as the first step exists, so the roles are still starting."""
    config = processes.config_flag(tmp_path, processes.tiny("sac"))
    job = cluster.submit(config, f"--run_dir={run_dir}", "--listen=all", "--partition=grace")
    until(lambda: "python" in cluster.run("squeue", "-h", "--steps", "-o%j"), "the first step")
    cluster.preempt()
    log = run_dir / "slurm.log"

    running = {"RUNNING", "SIGNALING"}

    def waits_or_has_ended():
        return "is pre-empting" in log.read_text() or not cluster.states(job) <= running

    until(waits_or_has_ended, "the roles to stop")
    assert cluster.states(job) <= running
    cluster.run("scancel", job)
    until(lambda: not cluster.run("squeue", "-h"), "the job to end", 20)
    assert cluster.states(job) == {"CANCELLED"}


def _short_run(tmp_path, run_dir):
    config = processes.tiny("ppo", learner__max_steps=96)
    return processes.config_flag(tmp_path, config), f"--run_dir={run_dir}"


@pytest.mark.parametrize("nodes", [3])
@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ("DefMemPerNode=4000", ""),
        ("DefMemPerNode=4000", "--memory=16G"),
        ("", "--memory=16G"),
        ("DefMemPerCPU=400\nMaxMemPerCPU=400", "--memory=3G"),
        ("DefMemPerGPU=3000", "--sbatch=learner:--gres=gpu:1"),
        ("DefMemPerCPU=1000", "--memory=16G --sbatch=actor:--mem-per-cpu=900M"),
        (
            "DefMemPerCPU=1000",
            "--sbatch=learner:--gres=gpu:1 --sbatch=--mem-per-gpu=3G --sbatch=--cpus-per-gpu=3",
        ),
    ],
    ids=["node_default", "per_node", "no_default", "capped", "gpu_default", "per_cpu", "per_gpu"],
)
def test_a_spread_job_runs_however_its_memory_is_counted(cluster, tmp_path, run_dir, flags):
    job = cluster.submit(*_short_run(tmp_path, run_dir), "--listen=all", *flags.split())
    assert cluster.end_of(job) == {"COMPLETED"}


@pytest.mark.parametrize("nodes", [3])
def test_a_job_that_another_job_submits_runs(cluster, tmp_path, run_dir):
    outer_job = "srun --mem=9G --ntasks-per-node=1 --gpus-per-task=1 --cpus-per-task=5"
    submit = SLUICE, "slurm", *_short_run(tmp_path, run_dir), "--listen=all", "--num_actors=2"
    job = cluster.run(*outer_job.split(), "env", "SLURM_LABELIO=1", *submit)
    assert cluster.end_of(job) == {"COMPLETED"}


@pytest.mark.parametrize("nodes", [3])
@pytest.mark.parametrize(
    ("flags", "variables", "learner", "actor"),
    [
        ("--memory=16G", {}, {"MinMemoryNode": "16G"}, {"MinMemoryCPU": "1000M"}),
        ("--sbatch=server:--mem=9G", {}, {"MinMemoryCPU": "1000M"}, {"MinMemoryCPU": "1000M"}),
        (
            "--memory=16G --sbatch=learner:--partition=high",
            {"SBATCH_MEM_PER_NODE": "2G", "SBATCH_PARTITION": "grace"},
            {"MinMemoryNode": "16G", "Partition": "high"},
            {"MinMemoryNode": "2G", "Partition": "grace"},
        ),
    ],
    ids=["learner", "server", "variables"],
)
def test_each_role_gets_what_was_asked_for_it(
    cluster, tmp_path, run_dir, flags, variables, learner, actor
):
    held = "--listen=all", "--cpus=3", "--sbatch=--hold", *flags.split()
    slurm = cluster.sluice(*_short_run(tmp_path, run_dir), *held, env=variables)
    job = slurm.succeeds().stdout.strip()
    by_cpus = {part["CPUs/Task"]: part for part in cluster.parts(job)}
    assert by_cpus["3"].items() >= learner.items()
    assert by_cpus["1"].items() >= actor.items()


@pytest.mark.parametrize("text", [HOSTILE, HOSTILE + " \\ \\n"], ids=["percent", "backslash"])
def test_text_stays_text(cluster, tmp_path, text):
    work = tmp_path / f"work {text}"
    work.mkdir()
    run_dir = tmp_path / f"run {text}"
    note = f"{text}\n#SBATCH --hold\n#PBS -h\r\n"
    config = processes.tiny("ppo", env__kwargs={"once": note}, learner__max_steps=96)
    job = cluster.submit(
        processes.config_flag(tmp_path, config),
        f"--run_dir={run_dir}",
        f"--job_name={text}",
        f"--sbatch=--comment={text}",
        cwd=work,
    )
    assert cluster.run("squeue", "-h", f"--jobs={job}", "-o%j|%k") == f"{text}|{text}"
    assert cluster.end_of(job) == {"COMPLETED"}
    assert "Finished" in (run_dir / "slurm.log").read_text()
    assert loader.load(run_dir / "resolved_config.yaml").env.kwargs == {"once": note}
    assert not list(tmp_path.rglob("pwned"))


@pytest.mark.parametrize("nodes", [3])
def test_a_role_that_cannot_work_fails_the_job(cluster, tmp_path, run_dir):
    config = processes.tiny("ppo", learner__device="gpu")
    job = cluster.submit(
        processes.config_flag(tmp_path, config),
        f"--run_dir={run_dir}",
        "--listen=all",
        "--sbatch=--export=ALL,CUDA_VISIBLE_DEVICES=",
    )
    assert "FAILED" in cluster.end_of(job)
    assert "learner.device is gpu" in (run_dir / "slurm.log").read_text()


def test_a_refusal_by_sbatch_is_passed_on(cluster, run_dir):
    process = cluster.sluice("--config=ppo_cartpole", f"--run_dir={run_dir}", "--partition=none")
    assert process.wait() == 2 and "invalid partition" in process.output
