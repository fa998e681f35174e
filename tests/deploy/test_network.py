"""Roles on hosts that share only a switch."""

import json
import re
import shutil
import time

import pytest

from tests.deploy.hosts import audit, need, run
from tests.support import processes
from tests.support.processes import ROOT, SLUICE, Process, until

SETUP = ROOT / "docker/tls/setup"
_PARTITION_SECONDS = 20


class Run:
    """A server, a learner and two actors, each with a folder that the others cannot see."""

    def __init__(self, network, agent, max_steps):
        self.home = network.home
        self.max_steps = max_steps
        names = "server", "learner", "actor-0", "actor-1"
        self.hosts = [network.host(name) for name in names]
        self.server, self.learner, *self.actors = self.hosts
        env = {"log": str(self.home / "log"), "delay": 0.005}
        config = processes.tiny(
            agent, actors__count=2, learner__max_steps=max_steps, env__kwargs=env
        )
        for host in self.hosts:
            (host.disk / "log").mkdir()
            (host.disk / "config.yaml").write_text(json.dumps(config))

    def start(self, host, *arguments):
        return host.sluice(*arguments, f"--config={self.home}/config.yaml")

    def start_server(self, *flags):
        return self.start(self.server, "server", f"--run_dir={self.home}/run", *flags)

    def start_clients(self, address):
        address = f"--server_address={address}"
        learner = self.start(self.learner, "learner", f"--run_dir={self.home}/run", address)
        return [learner, *(self.start(h, "actors", address, "--num_actors=1") for h in self.actors)]

    def status(self):
        flags = "--server_address=localhost:8008", "--connect_timeout=100", "--json"
        return json.loads(self.server.run(SLUICE, "status", *flags))

    def await_progress(self):
        """Waits until the learner has made more updates, and both actors have sent more steps."""
        seen = {}

        def progressed():
            status = self.status()
            if status["learner"] is None:
                return False
            counts = {a["name"]: a["steps"] for a in status["actors"] if a["steps"]}
            counts["learner"] = status["learner"]["updates"]
            return sum(count > seen.setdefault(name, count) for name, count in counts.items()) == 3

        until(progressed, "every role to make progress")

    def metrics(self):
        return processes.metrics(self.learner.disk / "run")

    def audit(self):
        return audit([self.server.disk / "run"], *(host.disk / "log" for host in self.actors))


def test_nothing_is_lost_or_doubled_in_a_partition_of_any_role(network):
    job = Run(network, "sac", max_steps=20_000)
    roles = [job.start_server("--listen=all"), *job.start_clients("server:8008")]
    for cut_off in (job.hosts, job.actors[:1], [job.learner]):
        job.await_progress()
        with network.partitioned(*cut_off):
            time.sleep(_PARTITION_SECONDS)
        healed = time.monotonic()
        job.await_progress()
        print(f"{[h.name for h in cut_off]}: seen to train {time.monotonic() - healed:.1f} s later")
    for role in roles:
        role.succeeds()
    assert all("Waiting for the" in role.output for role in roles[1:]), "it was not felt"
    assert job.audit() == job.metrics()[-1]["env_steps"] >= job.max_steps
    print(f"audited {job.audit()} steps")
    assert not (job.server.disk / "run/checkpoints").exists()
    assert not (job.learner.disk / "run/replay").exists()
    assert sorted(job.actors[0].run("ls", job.home).split()) == ["config.yaml", "log"]


def test_ppo_rides_out_a_partition(network):
    job = Run(network, "ppo", max_steps=4800)
    roles = [job.start_server("--listen=all"), *job.start_clients("server:8008")]
    job.await_progress()
    with network.partitioned(*job.hosts):
        time.sleep(_PARTITION_SECONDS)
    for role in roles:
        role.succeeds()
    last = job.metrics()[-1]
    logs = (processes.logged_steps(host.disk / "log") for host in job.actors)
    taken = sum(len(times) for log in logs for times in log.values())
    print(f"{taken} taken; {last}")
    assert last["env_steps"] >= job.max_steps and last["start"] == 0
    assert taken == last["env_steps"] + last["dropped_steps"]


def test_a_server_that_vanishes_and_returns_at_another_address_is_found(network):
    job = Run(network, "sac", max_steps=6000)
    server = job.start_server("--listen=all")
    clients = job.start_clients("server:8008")
    job.await_progress()
    with network.partitioned(job.server):
        server.kill_all()
        network.readdress(job.server, "10.77.0.99")
    for role in (job.start_server("--listen=all"), *clients):
        role.succeeds()
    assert job.audit() >= job.max_steps


def _tunnel(host, home, bundle, port):
    shutil.copytree(bundle, host.disk / "tls")
    tunnel = host.start("stunnel4", "stunnel.conf", cwd=home / "tls")
    until(lambda: host.run("ss", "-Hltn", f"sport = :{port}"), "stunnel to listen")
    return tunnel


def test_mutual_tls_carries_a_run_and_refuses_strangers(network, tmp_path):
    need("stunnel4", "openssl")
    job = Run(network, "sac", 2000)
    ours = tmp_path / "ours"
    foreign = tmp_path / "foreign"
    assert "--server_address=127.0.0.1:8008\n" in run(SETUP, ours, "server")
    run(SETUP, foreign, "server")
    server = job.start_server()
    gate = _tunnel(job.server, job.home, ours / "server-server", 8443)
    job.status()

    def variant(name, edit=lambda conf: conf, **files):
        """A host whose tunnel has our client's folder, with changes."""
        bundle = shutil.copytree(ours / "client", tmp_path / name)
        (bundle / "stunnel.conf").write_text(edit((bundle / "stunnel.conf").read_text()))
        for stem, source in files.items():
            shutil.copy(source / f"{stem}.pem", bundle)
        host = network.host(name)
        return host, _tunnel(host, job.home, bundle, 8008)

    def served(host, address="127.0.0.1:8008"):
        return {0: True, 1: False}[host.sluice("health", f"--server_address={address}").wait()]

    friend = variant("friend")[0]
    assert served(friend)
    assert not served(friend, "server:8008") and not served(friend, "server:8443")
    assert not served(variant("missing", lambda c: re.sub(r"(?m)^(cert|key) = .*", "", c))[0])
    gate.says("peer did not return a certificate")
    theirs = foreign / "client"
    assert not served(variant("stranger", certificate=theirs, key=theirs)[0])
    gate.says("certificate verify failed")
    theirs = ours / "server-server"
    assert not served(variant("other-server", certificate=theirs, key=theirs)[0])
    gate.says("certificate purpose")
    for host, tunnel in (
        variant("other-authority", authority=foreign / "client"),
        variant("other-name", lambda c: c.replace("checkHost = server", "checkHost = other")),
    ):
        assert not served(host)
        tunnel.says("certificate verify failed")

    for host in job.hosts[1:]:
        _tunnel(host, job.home, ours / "client", 8008)
    for role in (*job.start_clients("127.0.0.1:8008"), server):
        role.succeeds()
    assert job.audit() >= job.max_steps and job.metrics()[-1]["updates"] > 0


def test_roles_with_no_tunnel_ride_out_a_partition_and_a_move_behind_mutual_tls(network, tmp_path):
    need("stunnel4", "openssl")
    job = Run(network, "sac", max_steps=12_000)
    address = "server:8443?tls=client"
    assert f'"--server_address={address}"' in run(SETUP, tmp_path / "tls", "server")
    server = job.start_server()
    _tunnel(job.server, job.home, tmp_path / "tls/server-server", 8443)
    for host in job.hosts[1:]:
        shutil.copytree(tmp_path / "tls/client", host.disk / "client")
    clients = job.start_clients(address.replace("client", f"{job.home}/client"))
    job.await_progress()
    with network.partitioned(job.server):
        time.sleep(_PARTITION_SECONDS)
        network.readdress(job.server, "10.77.0.99")
    for role in (*clients, server):
        role.succeeds()
    assert all("Waiting for the" in role.output for role in clients), "it was not felt"
    assert job.audit() == job.metrics()[-1]["env_steps"] >= job.max_steps


def test_tls_setup_keeps_keys_private_and_never_overwrites_them(tmp_path):
    need("openssl")
    folder = tmp_path / "tls"
    assert "127.0.0.1:8008,127.0.0.1:8009" in run(SETUP, folder, "a.example", "10.0.0.2")
    assert {path.name for path in folder.iterdir()} == {
        "client",
        "server-a.example",
        "server-10.0.0.2",
    }
    assert not any(path.stat().st_mode & 0o077 for path in folder.rglob("*"))
    run(
        "openssl",
        "verify",
        "-CAfile",
        folder / "client/authority.pem",
        "-purpose",
        "sslserver",
        "-verify_ip",
        "10.0.0.2",
        folder / "server-10.0.0.2/certificate.pem",
    )
    before = processes.fingerprint(folder)
    with Process(SETUP, folder, "a.example") as again:
        assert again.wait() == 2 and processes.fingerprint(folder) == before


@pytest.mark.parametrize("host", ["a:8008", "a\nverifyChain = no", "../a", ""])
def test_tls_setup_refuses_what_is_not_a_host(tmp_path, host):
    with Process(SETUP, tmp_path / "tls", host) as setup:
        assert setup.wait() == 2 and "not a host name" in setup.output
    assert not list(tmp_path.iterdir())
