"""The faults of `sluice train`, which runs SAC on numbered steps.

At every stop, the journal is compared with the log that the environments kept.
"""

import collections
import contextlib
import os
import signal
import subprocess
import sys
import time
from typing import ClassVar

from tests.support import processes
from tests.support.processes import until

from . import namespaces

_MOST_SECONDS_AT_RISK = 5.0
_ACTOR_COUNT = 2
_MOST_STEPS_IN_A_MESSAGE = 200
_SPARE_PORT = 8008


class Training:
    """One run of `sluice train`, on a small disk of its own, and the faults that it can meet."""

    # How likely each fault is. Each is a method.
    WEIGHTS: ClassVar = {
        "kill_actor": 4,
        "simulator_exit": 2,
        "kill_learner": 2,
        "kill_server": 3,
        "ctrl_c_without_server": 1.5,
        "kill_everything": 2,
        "suspend": 3,
        "repeated_ctrl_c": 1.5,
        "cut_network": 2,
        "fill_disk": 1,
        "damage_file": 2,
        "start_with_small_capacity": 1,
    }

    def __init__(self, folder, generator):
        self.random = generator
        self.exit_request = folder / "exit_request"
        self.disk = folder / "disk"
        self.log = folder / "log"
        self.run_dir = self.disk / "run"
        self.log.mkdir()
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "none", self.disk], check=True)
        config = processes.tiny(
            "sac",
            seed=generator.randrange(1000),
            max_restarts=1000,
            actors__count=_ACTOR_COUNT,
            actors__silence_seconds=2,
            env__id="tests.support.unruly_envs:ExitsOnRequest-v0",
            env__kwargs={
                "request": str(self.exit_request),
                "length": 20,
                "log": str(self.log),
                "delay": 0.004,
            },
            agent__steps_per_update=50,
            agent__learning_rate=1e-9,
            replay__capacity_steps=10**7,
            learner__max_steps=10**9,
            learner__checkpoint_interval=500,
        )
        self.config_flag = processes.config_flag(folder, config)
        self.run_dir_flag = f"--run_dir={self.run_dir}"
        self.launcher = None
        self.killed_at = {}  # When each actor that had no chance to flush was ended, by pid.
        self.destroyed = set()  # The steps in records that were damaged on purpose.
        self.durable = 0  # The most steps that the server has called durable.
        self.starts = 0
        self.longest_at_risk = 0
        self.lost_with_actors = 0

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if error_type is not None:
            print(self.launcher.output[-8000:], file=sys.stderr)
        self.launcher.kill_all()
        subprocess.run(["umount", "--lazy", self.disk], check=True)

    def start(self):
        self.launcher = processes.sluice("train", self.config_flag, self.run_dir_flag)
        self.address = self.launcher.address()
        self.starts += 1

    def await_recovery(self):
        """Blocks until the learner trains and every actor's new steps are durable."""
        first_updates = {}
        first_sequences = {}

        def recovered():
            assert self.launcher.popen.poll() is None, "the run ended"
            server, learner = processes.states(self.address)
            if server is None or learner is None:
                return False
            assert server.table_steps["training_table"] <= server.total_steps, "doubled in table"
            self.durable = max(self.durable, server.durable_steps)
            if learner.updates <= first_updates.setdefault(learner.learner_id, learner.updates):
                return False
            advanced = 0
            for key, writer in server.live_writers.items():
                advanced += writer.durable > first_sequences.setdefault(key, writer.sequence_number)
            return advanced == _ACTOR_COUNT

        until(recovered, "the run to recover")

    def _note_killed(self, actors):
        self.killed_at |= {actor.pid: time.time() for actor in actors}

    def kill_actor(self):
        actor = self.random.choice(self.launcher.role("actors"))
        self._note_killed([actor])
        actor.kill()

    def simulator_exit(self):
        actor = self.random.choice(self.launcher.role("actors"))
        self._note_killed([actor])
        self.exit_request.with_suffix(f".{actor.pid}").symlink_to(self.random.choice("02"))
        until(lambda: actor not in self.launcher.role("actors"), "the simulator to exit")

    def kill_learner(self):
        self.launcher.role("learner")[0].kill()

    def kill_server(self):
        self.launcher.role("replay_server")[0].kill()

    def ctrl_c_without_server(self):
        self.kill_server()
        time.sleep(self.random.uniform(0, 1))
        self.interrupt()
        self.start()

    def start_with_small_capacity(self):
        self.interrupt()
        before = processes.fingerprint(self.run_dir / "replay/journal", "*.segment")
        flags = [self.run_dir_flag, f"--port={_SPARE_PORT}", "--set=replay.capacity_steps=200"]
        with processes.sluice("server", *flags) as server:
            server.says("Serving at")
            server.popen.send_signal(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
            server.wait()
        after = processes.fingerprint(self.run_dir / "replay/journal", "*.segment")
        assert before.items() <= after.items(), "a start changed what was saved"
        self.start()

    def suspend(self):
        package = self.random.choice(["actors", "learner", "replay_server"])
        process = self.random.choice(self.launcher.role(package))
        process.suspend()
        time.sleep(self.random.uniform(0.2, 4))
        process.resume()

    def cut_network(self):
        namespaces.cut_loopback(self.random.uniform(0.2, 4))

    def kill_everything(self):
        self._kill_everything()
        self.start()
        if self.random.random() < 0.3:  # And again, somewhere in the restore.
            time.sleep(self.random.uniform(1, 5))
            self._kill_everything()
            self.start()

    def _kill_everything(self):
        self._note_killed(self.launcher.role("actors"))
        self.launcher.kill_all()
        self.audit()

    def repeated_ctrl_c(self):
        self.interrupt()
        self.start()

    def interrupt(self):
        while self.launcher.popen.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.launcher.pid, signal.SIGINT)
            time.sleep(self.random.uniform(0.01, 0.3))
        assert self.launcher.wait() == 130 and not self.launcher.group()
        self.audit()

    def fill_disk(self):
        self._note_killed(self.launcher.role("actors"))
        with contextlib.suppress(OSError), (self.disk / "filler").open("wb", buffering=0) as file:
            while self.launcher.popen.poll() is None:
                file.write(bytes(1 << 20))
        with (self.disk / "filler").open("ab", buffering=0) as file:
            while self.launcher.popen.poll() is None:  # Take whatever the run frees.
                with contextlib.suppress(OSError):
                    file.write(bytes(4096))
                time.sleep(0.002)
        assert self.launcher.wait() == 3 and "the disk is full" in self.launcher.output
        (self.disk / "filler").unlink()
        assert self.audit(), "a full disk damaged what was saved"
        self.start()

    def damage_file(self):
        self.interrupt()
        before = set(processes.journaled_steps(self.run_dir))
        newest = max((self.run_dir / "checkpoints").glob("0*"))
        segments = sorted(self.run_dir.glob("replay/journal/*.segment"))
        others = [self.run_dir / "replay/journal/index.json", *sorted(newest.iterdir())]
        path = self.random.choice(segments if self.random.random() < 0.6 else others)
        data = bytearray(path.read_bytes())
        at = self.random.randrange(len(data) - 1)
        truncate = self.random.random() < 0.5
        data[at] ^= 0x80
        path.write_bytes(data[:at] if truncate else data)
        lost = before - set(processes.journaled_steps(self.run_dir))
        assert path in segments or not lost, "steps were lost though no segment was damaged"
        assert truncate or len(lost) <= _MOST_STEPS_IN_A_MESSAGE, "too much was lost"
        self.destroyed |= lost
        self.durable = 0  # Without its index, the journal counts from what it holds.
        assert not processes.report("inspect", self.run_dir_flag)["ok"], "the damage went unnoticed"
        damaged = path.read_bytes()
        self.start()
        self.await_recovery()
        assert "damaged" in self.launcher.output
        kept = (p for p in self.run_dir.rglob("*") if "damaged" in p.parts and p.is_file())
        assert any(p.read_bytes() == damaged for p in kept), "the damaged file was not kept"

    def audit(self):
        """With nothing running, accounts for every step. Returns whether all checksums match."""
        counts = collections.Counter(processes.journaled_steps(self.run_dir))
        assert not [step for step, count in counts.items() if count > 1], "steps are doubled"
        self.steps = len(counts)
        assert self.steps + len(self.destroyed) >= self.durable, "durable steps are lost"
        self.lost_with_actors = 0
        for (pid, stream), times in processes.logged_steps(self.log).items():
            numbers = range(1, len(times) + 1)
            lost = [n for n in numbers if (stream, n) not in counts]
            lost = [n for n in lost if (stream, n) not in self.destroyed]
            if lost:
                assert pid in self.killed_at, f"actor {pid} lived, and lost steps {lost}"
                assert lost == list(range(lost[0], len(times) + 1)), f"a hole: {lost}"
                at_risk = self.killed_at[pid] - times[lost[0] - 1]
                assert at_risk <= _MOST_SECONDS_AT_RISK, f"lost a step {at_risk} s old"
                self.longest_at_risk = max(self.longest_at_risk, at_risk)
                self.lost_with_actors += len(lost)
        return processes.report("inspect", self.run_dir_flag)["ok"]

    def finish(self):
        """Stops the run, accounts for every step, restores it, and returns a summary."""
        self.interrupt()
        self.start()
        restored = until(lambda: processes.states(self.address)[0], "the last restore")
        assert restored.table_steps["training_table"] == self.steps
        return {
            "resumes": self.starts - 1,
            "steps_saved": self.steps,
            "steps_in_damaged_records": len(self.destroyed),
            "steps_lost_with_their_actor": self.lost_with_actors,
            "longest_at_risk_seconds": round(self.longest_at_risk, 2),
        }
