"""`sluice slurm` on a real cluster, whose nodes are namespaces."""

import os
import time

import pytest

from sluice_core.config import loader
from tests.deploy.hosts import audit, need
from tests.support import processes
from tests.support.processes import ROOT, until

HOSTILE = """a b'c"d %j %% $(touch pwned) `touch pwned` #x; é"""


class Cluster:
    """Slurm's daemons on a few hosts of a test network. Its commands run on the first host."""

    def __init__(self, network, folder, nodes):
        need("munged", "mungekey", "slurmctld", "slurmd", "sbatch")
        hosts = [network.host(f"node{i}") for i in range(nodes)]
        home = network.home
        self._host = hosts[0]
        names = ",".join(host.name for host in hosts)
        conf = folder / "slurm.conf"
        conf.write_text(f"""
            ClusterName=test
            SlurmctldHost=node0
            SlurmUser=root
            AuthInfo=socket={home}/munge.sock
            StateSaveLocation={home}/state
            SlurmdSpoolDir={home}/spool
            SlurmctldPidFile={home}/slurmctld.pid
            SlurmdPidFile={home}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_Core_Memory
            DefMemPerCPU=1000
            SchedulerParameters=bf_interval=1
            PreemptType=preempt/partition_prio
            PreemptMode=REQUEUE
            SlurmdParameters=config_overrides
            NodeName={names} CPUs=12 RealMemory=20000
            PartitionName=low Nodes=ALL Default=YES PriorityTier=1
            PartitionName=high Nodes=ALL PriorityTier=2
        """)
        self._env = {"SLURM_CONF": str(conf), "PYTHONPATH": str(ROOT)}
        self._host.run("mungekey", "--create", f"--keyfile={folder}/munge.key")
        for host in hosts:
            (host.disk / "spool").mkdir()
            host.start(
                "munged",
                "--foreground",
                "--force",
                f"--key-file={folder}/munge.key",
                f"--socket={home}/munge.sock",
                f"--pid-file={home}/munge.pid",
                f"--seed-file={home}/munge.seed",
            )
            until((host.disk / "munge.sock").exists, "munged")
        self._host.start("slurmctld", "-D", env=self._env)
        for host in hosts:
            host.start("slurmd", "-D", env=self._env)
        until(lambda: self.run("sinfo", "-h", "-plow", "-o%t") == "idle", "an idle node")

    def run(self, *command, **options):
        return self._host.run(*command, env={**os.environ, **self._env}, **options).strip()

    def sluice(self, *arguments, **options):
        return self._host.sluice("slurm", *arguments, env=self._env, **options)

    def submit(self, *arguments, **options):
        job = self.sluice(*arguments, **options).succeeds().stdout.strip()
        until(lambda: "PENDING" not in self.states(job), "the job to start", 30)
        return job

    def states(self, job):
        return set(self.run("squeue", "-h", "--states=all", f"--jobs={job}", "-o%T").split())

    def release(self, job):
        """Skips the two minutes for which Slurm holds a requeued job."""
        until(lambda: self.states(job) == {"PENDING"}, "the job to be queued again")
        time.sleep(2)  # A node refuses a job that starts in the second of its last end.
        self.run("scontrol", "update", f"JobId={job}", "StartTime=now")

    def end_of(self, job):
        until(lambda: self.states(job) <= {"COMPLETED", "FAILED", "CANCELLED"}, "the job to end")
        return self.states(job)

    def close(self):
        self.run("scancel", "--me")
        until(lambda: not self.run("squeue", "-h"), "every job to end")


@pytest.fixture
def nodes():
    return 1


@pytest.fixture
def cluster(network, tmp_path, nodes):
    cluster = Cluster(network, tmp_path, nodes)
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
    ],
    ids=["one_node", "preempted", "spread", "shards"],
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
        cluster.run("srun", "--partition=high", "--cpus-per-task=12", "true")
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
