"""The faults of `sluice train`, which runs SAC on numbered steps.

At every stop, the journal is compared with the log that the environments kept.
"""

import collections
import contextlib
import os
import signal
import sys
import time
from pathlib import Path
from typing import ClassVar

import psutil

from tests.support import processes
from tests.support.processes import until

from . import namespaces, served
from .server_folder import replay_settings

_MOST_SECONDS_AT_RISK = 5.0
_ACTOR_COUNT = 2
_MOST_STEPS_IN_A_RECORD = 200  # A message or a block.
_SPARE_PORT = 8008


class Training:
    """One run of `sluice train`, and the faults that it can meet."""

    # How likely each fault is. Each is a method.
    WEIGHTS: ClassVar = {
        "kill_actor": 4,
        "simulator_exit": 2,
        "kill_learner": 2,
        "kill_server": 3,
        "ctrl_c_without_server": 1.5,
        "kill_everything": 2,
        "cut_power": 3,
        "cut_power_and_kill_everything": 2,
        "suspend": 3,
        "repeated_ctrl_c": 1.5,
        "cut_network": 2,
        "fill_disk": 1,
        "damage_file": 3,
        "start_with_small_capacity": 1,
    }

    def __init__(self, folder, server_folder, storage, generator):
        self.random = generator
        self.folder = server_folder
        self.run_dir = server_folder.run_dir
        self.storage = storage
        self.exit_request = folder / "exit_request"
        self.log = folder / "log"
        self.log.mkdir()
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
            learner__max_steps=10**9,
            learner__checkpoint_interval=500,
        )
        config["replay"] |= replay_settings(storage)
        self.config_flag = processes.config_flag(folder, config)
        self.run_dir_flag = f"--run_dir={self.run_dir}"
        self.launcher = None
        self.killed_at = {}  # When each actor that had no chance to flush was ended, by pid.
        self.destroyed = set()  # The steps in records that were damaged on purpose.
        self.durable = 0  # The most steps that the server has called durable.
        self.damaged_files = collections.Counter()  # By kind.
        self.expected_reports = 0  # Of damage, in the output of this launcher.
        self.starts = 0
        self.longest_at_risk = 0
        self.lost_with_actors = 0

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if error_type is not None:
            print(self.launcher.output[-8000:], file=sys.stderr)
        self.launcher.kill_all()

    def start(self):
        self.launcher = self._sluice("train", self.config_flag)
        self.expected_reports = 0
        self.address = self.launcher.address()
        self.starts += 1

    def _sluice(self, *arguments):
        return processes.sluice(*arguments, self.run_dir_flag, env=self.folder.environment)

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

    def cut_power(self):
        """Cuts that of the server's machine. The actors and the learner live on."""
        self._kill_server_with_launcher_held()
        self.folder.cut_power(self.durable - len(self.destroyed))
        self.launcher.popen.send_signal(signal.SIGCONT)

    def cut_power_and_kill_everything(self):
        self._kill_server_with_launcher_held()
        self._note_killed(self.launcher.role("actors"))
        self.launcher.kill_all()
        self.folder.cut_power(self.durable - len(self.destroyed))
        self.audit()
        self.start()

    def _kill_server_with_launcher_held(self):
        """Suspends the launcher, which would restart the server before its files are torn."""
        (server,) = self.launcher.role("replay_server")
        self.launcher.popen.send_signal(signal.SIGSTOP)

        def has_died():
            state, _ = processes.states(self.address)
            if state is not None:
                self.durable = max(self.durable, state.durable_steps)
            return server.status() == psutil.STATUS_ZOMBIE and server.num_threads() == 1

        with self.folder.death_at_a_sync():
            if not has_died() and self.random.random() < 0.3:
                server.kill()
            until(has_died, "the server to die")

    def ctrl_c_without_server(self):
        self.kill_server()
        time.sleep(self.random.uniform(0, 1))
        self.interrupt()
        self.start()

    def start_with_small_capacity(self):
        self.interrupt()
        files_before = processes.fingerprint(self.folder.journal, "*.segment")
        steps_before = set(processes.journaled_steps(self.run_dir))
        flags = [f"--port={_SPARE_PORT}", "--set=replay.capacity_steps=200"]
        if self.storage == "disk":  # It rewrites the blocks, and so does the start after it.
            flags.append("--set=replay.block_length=64")
        with self._sluice("server", *flags) as server:
            server.says("Serving at")
            server.popen.send_signal(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
            server.wait()
        steps = set(processes.journaled_steps(self.run_dir))
        assert steps == steps_before, "a start changed what was saved"
        if self.storage == "memory":
            files = processes.fingerprint(self.folder.journal, "*.segment")
            assert files_before.items() <= files.items(), "a start changed the files"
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
        self.folder.disk.fill_until_exit(self.launcher)
        assert self.launcher.wait() == 3 and "the disk is full" in self.launcher.output
        self.folder.disk.free()
        self.audit()
        self.start()

    def damage_file(self):
        self.interrupt()
        before = set(processes.journaled_steps(self.run_dir))
        path = self._file_to_damage()
        data = bytearray(path.read_bytes())
        at = self.random.randrange(len(data) - 1)
        truncate = self.random.random() < 0.5
        data[at] ^= 0x80
        path.write_bytes(data[:at] if truncate else data)
        lost = before - set(processes.journaled_steps(self.run_dir))
        has_rows = path.suffix in (".segment", ".blocks")
        assert has_rows or not lost, f"steps were lost with {path.name}"
        assert truncate or len(lost) <= _MOST_STEPS_IN_A_RECORD, f"{path} lost {len(lost)} steps"
        self.destroyed |= lost
        self.durable = 0  # Without its index, the journal counts from what it holds.
        problems = processes.report("inspect", self.run_dir_flag)["problems"]
        assert any(path.name in text for text in problems), f"{path} is not among {problems}"
        if path.suffix == ".blocks":  # The server finds out when it draws a damaged block.
            self.folder.damaged_blocks.add(path.name)
            self.start()
            return
        damaged = path.read_bytes()
        self.start()
        self.await_recovery()
        assert "damaged" in self.launcher.output
        self.expected_reports = len(self.folder.reports_of_damage(self.launcher.output))
        kept = (p for p in self.run_dir.rglob("*") if "damaged" in p.parts and p.is_file())
        assert any(p.read_bytes() == damaged for p in kept), "the damaged file was not kept"

    def _file_to_damage(self):
        """Chooses a file of the kind that has been damaged least, so that each has its turn."""
        patterns = ["*.segment", "*.blocks", "*.index", "index.json", "index-spare.json"]
        files = {pattern: sorted(self.folder.journal.glob(pattern)) for pattern in patterns}
        files["checkpoint"] = sorted(max((self.run_dir / "checkpoints").glob("0*")).iterdir())
        damaged = {Path(name).stem for name in self.folder.damaged_blocks}
        for kind, paths in files.items():
            files[kind] = [p for p in paths if p.stat().st_size > 1 and p.stem not in damaged]
        kinds = [kind for kind, paths in files.items() if paths]
        self.random.shuffle(kinds)
        kind = min(kinds, key=self.damaged_files.__getitem__)
        self.damaged_files[kind] += 1
        return self.random.choice(files[kind])

    def audit(self):
        """With nothing running, accounts for every step and checks every checksum."""
        reports = self.folder.reports_of_damage(self.launcher.output)
        assert len(reports) == self.expected_reports, reports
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
        problems = processes.report("inspect", self.run_dir_flag)["problems"]
        assert not self.folder.unexpected(problems), problems

    def finish(self):
        """Stops the run, accounts for every step, reads what a server restores, and sums up."""
        self.interrupt()
        with self._sluice("server", f"--port={_SPARE_PORT}") as server:
            served_steps = served.steps(f"127.0.0.1:{_SPARE_PORT}")
            for name in self.folder.damaged_blocks:
                is_left = (self.folder.journal / name).exists()  # A rewrite removes it.
                assert name in server.output or not is_left, f"no draw found the damage to {name}"
        saved_steps = processes.journaled_steps(self.run_dir)
        assert sorted(served_steps) == sorted(saved_steps), "other steps are served than are saved"
        assert len(saved_steps) == self.steps
        return {
            "resumes": self.starts - 1,
            "damaged_files": self.damaged_files,
            "steps_saved": self.steps,
            "steps_in_damaged_records": len(self.destroyed),
            "steps_lost_with_their_actor": self.lost_with_actors,
            "longest_at_risk_seconds": round(self.longest_at_risk, 2),
        }
