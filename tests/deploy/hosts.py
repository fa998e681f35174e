"""Hosts made of namespaces, on a switch of their own that nothing outside can reach."""

import collections
import contextlib
import shutil
import subprocess

import pytest

from tests.support import processes
from tests.support.processes import ROOT, SLUICE, Process


def need(*tools):
    """Skips the test unless all these programs are installed."""
    missing = [tool for tool in tools if shutil.which(tool) is None]
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")


def run(*command, timeout=processes.PATIENCE_SECONDS, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert result.returncode == 0, f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result.stdout


class Host:
    """A host with its own network, mounts and name. The test sees its private folder at `disk`."""

    def __init__(self, stack, name, disk):
        self.name = name
        self.disk = disk
        self._stack = stack
        holder = Process(
            "unshare", "--net", "--mount", "--uts", "sh", "-c", "echo ready; exec sleep infinity"
        )
        stack.enter_context(holder).says("ready")
        self.pid = holder.pid
        self.run("ip", "link", "set", "lo", "up")
        self.run("hostname", name)

    def enter(self, cwd=ROOT):
        """The words to put before a command so that it runs on this host."""
        return "nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "-W", cwd

    def run(self, *command, cwd=ROOT, **options):
        return run(*self.enter(cwd), *command, **options)

    def start(self, *command, cwd=ROOT, env=None):
        return self._stack.enter_context(Process(*self.enter(cwd), *command, env=env))

    def sluice(self, *arguments, **options):
        return self.start(SLUICE, *arguments, **options)


class Network(contextlib.ExitStack):
    """A switch and its hosts. On each, `home` is its private folder, and hides the others'."""

    def __init__(self, folder):
        need("unshare", "nsenter", "ip")
        super().__init__()
        self.home = folder / "hosts"
        self.home.mkdir()
        self._names = folder / "etc-hosts"
        self._names.write_text("127.0.0.1 localhost\n")
        self._switch = Host(self, "switch", None)
        self._switch.run("ip", "link", "add", "name", "switch", "up", "type", "bridge")
        self._ports = {}

    def host(self, name):
        """Adds a host, which the others can reach by that name."""
        host = Host(self, name, self.home / name)
        host.address = f"10.77.0.{len(self._ports) + 1}"
        port = f"port{len(self._ports)}"
        self._ports[name] = port
        cable = f"name {port} up master switch type veth peer name eth0 netns {host.pid}"
        self._switch.run("ip", "link", "add", *cable.split())
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        with self._names.open("a") as names:
            names.write(f"{host.address} {name}\n")
        host.disk.mkdir()
        host.run("mount", "--bind", host.disk, self.home)
        host.run("mount", "--bind", self._names, "/etc/hosts")
        host.run("mount", "-t", "tmpfs", "none", "/dev/shm")
        return host

    def readdress(self, host, address):
        """Moves a host to another address. Its name follows, and packets to the old one vanish."""
        host.run("ip", "address", "flush", "dev", "eth0")
        host.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
        self._names.write_text(self._names.read_text().replace(f"{host.address} ", f"{address} "))
        host.address = address

    @contextlib.contextmanager
    def partitioned(self, *hosts):
        """Has the switch drop these hosts' packets. Their links stay up, so nobody is told."""
        for host in hosts:
            self._switch.run("ip", "link", "set", self._ports[host.name], "nomaster")
        yield
        for host in hosts:
            self._switch.run("ip", "link", "set", self._ports[host.name], "master", "switch")


def audit(run_dirs, *logs):
    """Checks that the journals hold each step of a `Counting` environment once, and counts them."""
    taken = collections.Counter(
        (stream, number)
        for log in logs
        for (_, stream), times in processes.logged_steps(log).items()
        for number in range(1, len(times) + 1)
    )
    saved = collections.Counter(step for d in run_dirs for step in processes.journaled_steps(d))
    assert set(taken.values()) == {1}, "two environments had the same seed"
    assert not taken - saved, "steps are lost"
    assert not saved - taken, "steps are doubled"
    return len(saved)
