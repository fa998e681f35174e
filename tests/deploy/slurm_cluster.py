"""A real Slurm cluster, whose nodes are namespaces."""

import os
import re
import time

from tests.deploy.hosts import need
from tests.support.processes import ROOT, until

GRACE_SECONDS = 40


class Cluster:
    """Slurm's daemons on a few hosts of a test network. Its commands run on the first host.

    Jobs in the partition `high` pre-empt those in `low`, the default, at once, and those in `grace`
    after a grace time. Each node has one GPU, which is only a name for a harmless device.

    Args:
        settings: More lines for slurm.conf.
    """

    def __init__(self, network, folder, nodes, settings):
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
            {settings}
            GresTypes=gpu
            SchedulerParameters=bf_interval=1
            PreemptType=preempt/partition_prio
            PreemptMode=REQUEUE
            SlurmctldParameters=preempt_send_user_signal
            SlurmdParameters=config_overrides
            NodeName={names} CPUs=12 RealMemory=20000 Gres=gpu:1
            PartitionName=low Nodes=ALL Default=YES PriorityTier=1
            PartitionName=grace Nodes=ALL PriorityTier=1 GraceTime={GRACE_SECONDS}
            PartitionName=high Nodes=ALL PriorityTier=2
        """)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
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

    def sluice(self, *arguments, env=None, **options):
        return self._host.sluice("slurm", *arguments, env=self._env | (env or {}), **options)

    def submit(self, *arguments, **options):
        job = self.sluice(*arguments, **options).succeeds().stdout.strip()
        until(lambda: "PENDING" not in self.states(job), "the job to start", 30)
        return job

    def states(self, job):
        return set(self.run("squeue", "-h", "--states=all", f"--jobs={job}", "-o%T").split())

    def parts(self, job):
        """What `scontrol` shows of each part of a job."""
        lines = self.run("scontrol", "--oneliner", "show", "job", job).splitlines()
        return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]

    def preempt(self):
        """Queues a job that needs the whole of the first node, and has the right to it."""
        options = "--partition=high --nodelist=node0 --cpus-per-task=12 --output=/dev/null"
        self.run("sbatch", *options.split(), "--wrap=true")

    def await_stop(self, job):
        """Blocks until no part of a job is on a node, and returns the parts' states."""
        active = {"RUNNING", "SIGNALING", "COMPLETING"}
        until(lambda: not self.states(job) & active, "the job to stop")
        return self.states(job)

    def release(self, job):
        """Skips the two minutes for which Slurm holds a requeued job."""
        states = self.await_stop(job)
        assert states == {"PENDING"}, states
        time.sleep(2)  # A node refuses a job that starts in the second of its last end.
        self.run("scontrol", "update", f"JobId={job}", "StartTime=now")

    def end_of(self, job):
        until(lambda: self.states(job) <= {"COMPLETED", "FAILED", "CANCELLED"}, "the job to end")
        return self.states(job)

    def close(self):
        self.run("scancel", "--me")
        until(lambda: not self.run("squeue", "-h"), "every job to end")
