"""The faults of users' own scripts: two that write and one that reads, around `sluice server`."""

import collections
import contextlib
import signal
import sys
import time
from typing import ClassVar

from sluice import BlockObserver
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks, message
from sluice_client.wire.tables import INBOX
from tests.support import processes
from tests.support.processes import until

from . import namespaces, served, writing_script
from .server_folder import replay_settings

_PORT = 8008
_ADDRESS = f"127.0.0.1:{_PORT}"
_WRITER_COUNT = 2
_VISITOR_COUNT = 50
_MOST_SECONDS_AT_RISK = 5.0
_MOST_SYNCS_INTO_A_START = 20  # Far enough to reach a rewrite of the archive.


class Scripts:
    """The processes, the faults that they can meet, and the audit of what they wrote."""

    # How likely each fault is. Each is a method.
    WEIGHTS: ClassVar = {
        "interrupt_scripts": 3,
        "kill_server": 3,
        "cut_power": 4,
        "fill_disk": 1,
        "interrupt_rewrite": 1.5,
        "stop_server": 2,
        "suspend_server": 2,
        "cut_network": 2,
        "fork_workers": 2,
        "exit_without_closing": 2,
        "kill_writer": 2,
        "short_lived_writers": 1,
        "malformed_messages": 1,
    }

    def __init__(self, folder, server_folder, storage, generator):
        self.random = generator
        self.folder = server_folder
        self.run_dir = server_folder.run_dir
        self.log = folder / "log"
        self.log.mkdir()
        self.sequence_length = 2
        self.config_flag = processes.config_flag(folder, {"replay": replay_settings(storage)})
        self.server = None
        self.durable = 0  # The most steps that the server has called durable.
        self.running = contextlib.ExitStack()
        self.writers = []
        self.reader = None
        self.killed_at = {}  # When each writer that had no chance to flush was ended, by pid.

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.running.__exit__(*error)

    def start(self):
        self._start_server(self.config_flag)
        self.server.says("Serving at")
        for _ in range(_WRITER_COUNT):
            self._start_writer()
        self.reader = self._start_script("reading_script", _ADDRESS)

    def _start_server(self, *flags):
        self._check_server_output()
        arguments = ["server", f"--run_dir={self.run_dir}", f"--port={_PORT}", *flags]
        server = processes.sluice(*arguments, env=self.folder.environment)
        self.server = self.running.enter_context(server)

    def _check_server_output(self):
        if self.server is not None:
            assert not self.folder.reports_of_damage(self.server.output), self.server.output

    def _server_state(self):
        server, _ = processes.states(_ADDRESS)
        if server is not None:
            self.durable = max(self.durable, server.durable_steps)
        return server

    def _await_death_of_server(self):
        def has_died():
            self._server_state()
            return self.server.popen.poll() is not None

        until(has_died, "the server to die")

    def _start_writer(self):
        self.writers.append(self._start_script("writing_script", _ADDRESS, self.log))

    def _start_script(self, name, *arguments):
        script = processes.Process(sys.executable, "-m", f"{__package__}.{name}", *arguments)
        return self.running.enter_context(script)

    def await_recovery(self):
        """Blocks until the reader has had batches, and each writer's new steps are durable."""
        output_before = self.reader.stdout
        first_sequences = {}

        def recovered():
            for process in (self.server, self.reader, *self.writers):
                assert process.popen.poll() is None, "a process ended"
            server = self._server_state()
            if server is None:
                return False
            advanced = 0
            for key, writer in server.live_writers.items():
                advanced += writer.durable > first_sequences.setdefault(key, writer.sequence_number)
            return advanced >= _WRITER_COUNT and self.reader.stdout != output_before

        until(recovered, "the scripts to recover")

    def _outage_seconds(self):
        """About half of the outages are longer than the scripts' time-out."""
        return self.random.uniform(0.2, 2 * writing_script.TIMEOUT_SECONDS)

    def interrupt_scripts(self):
        for _ in range(300):
            for script in (self.reader, *self.writers):
                script.popen.send_signal(signal.SIGINT)
            time.sleep(self.random.uniform(0, 0.005))

    def kill_server(self):
        self.server.kill_all()
        time.sleep(self._outage_seconds())
        self._start_server()

    def cut_power(self):
        if self.random.random() < 0.3:
            self._server_state()
            self.server.kill_all()
        else:
            with self.folder.death_at_a_sync():
                self._await_death_of_server()
        if self.random.random() < 0.3:  # That was only a kill, and the cut comes in the restore.
            self._die_while_starting()
        self.folder.cut_power(self.durable)
        self._start_server()

    def _die_while_starting(self, *flags):
        with self.folder.death_at_a_sync(_MOST_SYNCS_INTO_A_START):
            self._start_server(*flags)
            self._await_death_of_server()

    def fill_disk(self):
        self.folder.disk.fill_until_exit(self.server)
        assert self.server.wait() == 3 and "the disk is full" in self.server.output
        self.folder.disk.free()
        self.folder.check()
        self._start_server()

    def interrupt_rewrite(self):
        """Starts on disk with other sequences, and meets a full disk and then a power cut."""
        self.server.kill_all()
        self.sequence_length = 3 if self.sequence_length == 2 else 2
        flags = [self.config_flag, f"--set=replay.sequence_length={self.sequence_length}"]
        self.folder.disk.fill(free_pages=self.random.randint(3, 30))
        self._start_server(*flags, "--set=replay.storage=disk")
        self._await_death_of_server()
        assert self.server.wait() == 3 and "the disk is full" in self.server.output
        self.folder.disk.free()
        self._die_while_starting(*flags, "--set=replay.storage=disk")
        self.folder.cut_power(self.durable)
        self._start_server(*flags)

    def stop_server(self):
        self.server.popen.terminate()
        self.server.succeeds()
        time.sleep(self._outage_seconds())
        self._start_server()

    def suspend_server(self):
        self.server.popen.send_signal(signal.SIGSTOP)
        time.sleep(self._outage_seconds())
        self.server.popen.send_signal(signal.SIGCONT)

    def cut_network(self):
        namespaces.cut_loopback(self._outage_seconds())

    def fork_workers(self):
        writer = self.random.choice(self.writers)
        output_before = writer.stdout
        writer.popen.send_signal(signal.SIGUSR1)
        until(lambda: writer.stdout != output_before, "the forked workers to return")

    def exit_without_closing(self):
        writer = self.writers.pop(self.random.randrange(_WRITER_COUNT))
        writer.popen.terminate()
        writer.succeeds()
        self._start_writer()

    def kill_writer(self):
        writer = self.writers.pop(self.random.randrange(_WRITER_COUNT))
        self.killed_at[writer.pid] = time.time()
        writer.kill_all()
        self._start_writer()

    def short_lived_writers(self):
        for _ in range(_VISITOR_COUNT):
            with BlockObserver(_ADDRESS) as observer:
                writing_script.Source(observer, self.log).write(self.random.randint(1, 100))

    def malformed_messages(self):
        header = message.Header(
            writer=self.random.getrandbits(message.WRITER_BITS),
            name="malformed",
            sequence_number=1,
            steps=1,
            calls=10**12,
            first_rows=(0,) * message.MAX_ENVS,
            layout=self._encoded_layout(),
        )
        overclaiming = message.encode(header, [])
        cut_short = overclaiming[: self.random.randrange(len(overclaiming))]
        with Connection(_ADDRESS) as connection, connection.open_inserts() as inserts:
            for data in (self.random.randbytes(1000), overclaiming, cut_short):
                inserts.send(chunks.bytes_request(INBOX, data))
            assert inserts.wait(processes.PATIENCE_SECONDS)

    def _encoded_layout(self):
        server, _ = until(lambda: processes.states(_ADDRESS), "the server's state")
        return message.encode_layout(server.block_format.layout)

    def finish(self):
        """Stops everything, accounts for every step, and returns a summary."""
        self.reader.kill_all()
        for writer in self.writers:
            writer.popen.terminate()
            writer.succeeds()
        until(self._serves_every_step, "a killed writer's last steps")
        served_steps = collections.Counter(served.steps(_ADDRESS))
        self.server.popen.terminate()
        self.server.succeeds()
        self._check_server_output()
        counts = collections.Counter(processes.journaled_steps(self.run_dir))
        assert max(counts.values()) == 1, "steps are doubled"
        assert served_steps == counts, f"{served_steps.total()} served, {len(counts)} saved"
        return {"steps_saved": len(counts), **self._account_for_calls(counts)}

    def _serves_every_step(self):
        """A killed writer's partial block is stored only when the server has given up on it."""
        server, _ = processes.states(_ADDRESS)
        return server.table_steps["training_table"] >= server.total_steps

    def _account_for_calls(self, saved):
        outcomes = collections.Counter()
        seconds_at_risk = []
        for (pid, source), calls in writing_script.logged_calls(self.log).items():
            outcomes.update(call.outcome for call in calls)
            for number, call in enumerate(calls, 1):
                # An interrupted call may or may not have taken its step.
                if (source, number) not in saved and call.outcome != "interrupted":
                    assert pid in self.killed_at, f"writer {pid} lived, and lost step {number}"
                    seconds_at_risk.append(self.killed_at[pid] - call.time)
        longest_at_risk = max(seconds_at_risk, default=0)
        assert longest_at_risk <= _MOST_SECONDS_AT_RISK, f"lost a step {longest_at_risk} s old"
        return {
            "calls": dict(outcomes),
            "steps_lost_with_their_writer": len(seconds_at_risk),
            "longest_at_risk_seconds": round(longest_at_risk, 2),
        }
