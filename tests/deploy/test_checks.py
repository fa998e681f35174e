"""`sluice health` and `sluice doctor`."""

import json
import re
import signal
import socket

import pytest

from sluice_client.wire.tables import SERVER_STATE
from sluice_core import install_advice
from tests.support import processes
from tests.support.processes import ROOT, finished, until


def _doctor(*flags, **options):
    process = finished("doctor", "--json", *flags, **options)
    report = json.loads(process.stdout)
    assert process.wait() == (0 if report["ok"] else 3)
    assert all(bool(check["fix"]) == (check["status"] != "ok") for check in report["checks"])
    return report["checks"]


@pytest.fixture
def broken(tmp_path):
    """The environment of an installation with a wrong version, and a module that hides Reverb."""
    info = tmp_path / "gymnasium-9.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: gymnasium\nVersion: 9.0\n")
    (tmp_path / "reverb.py").write_text("raise ImportError('not that reverb')")
    return {"PYTHONPATH": str(tmp_path)}


@pytest.mark.parametrize("command", ["health", "doctor", "slurm"])
def test_flags_are_documented(command):
    flags = re.findall(r"^ +(--\w+):", finished(command, "--help").succeeds().stdout, re.MULTILINE)
    manual = (ROOT / ("docs/slurm.md" if command == "slurm" else "docs/deploy.md")).read_text()
    assert flags and [flag for flag in flags if f"`{flag}" not in manual] == []


def test_health_and_doctor_follow_a_server_through_its_life(port, broken):
    address = f"127.0.0.1:{port}"

    def health():
        flag = f"--server_address={address}"
        process = finished("health", flag, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert "grpc" in process.output and "tensorflow" not in process.output
        return process.wait(), process.stdout

    def doctor(*flags):
        return _doctor(f"--server_address={address}", *flags, env=broken)[-1]

    def is_stopping():
        state, _ = processes.states(address)
        return state is None or state.stopping

    assert health()[0] == 1 and "nothing listens" in doctor()["detail"]
    with processes.sluice("server", "--config=ppo_cartpole", f"--port={port}") as server:
        server.says("Serving")
        assert health()[0] == 0 and doctor("--config=ppo_cartpole")["status"] == "ok"
        assert "env.id is" in doctor("--config=sac_pendulum")["detail"]
        with processes.sluice(
            "actors", "--config=ppo_cartpole", "--num_actors=1", f"--server_address={address}"
        ):
            until(lambda: processes.states(address)[0].writers, "the actor")
            server.popen.send_signal(signal.SIGTERM)
            until(is_stopping, "the stop")
            assert health()[0] == 1


@pytest.mark.parametrize(("table", "code"), [(SERVER_STATE, 1), ("plain", 0)])
def test_an_open_port_is_not_health_until_the_state_is_published(table, code):
    """A restoring server has its tables, and nothing yet in the one for its state."""
    import reverb

    from replay_server.backend import listener

    server = reverb.Server([reverb.Table.queue(table, 1)])
    try:
        listener.restrict(server.port, loopback_only=True)
        process = finished("health", f"--server_address=127.0.0.1:{server.port}")
        assert process.wait() == code and ("restoring" if code else "serving") in process.stdout
    finally:
        server.stop()


def test_doctor_passes_this_installation_and_says_why_there_is_no_gpu():
    flags = "--config=ppo_cartpole", "--set=learner.device=gpu"
    checks = {c["check"]: c for c in _doctor(*flags, env={"CUDA_VISIBLE_DEVICES": ""})}
    assert [name for name, check in checks.items() if check["status"] == "fault"] == ["gpu"]
    assert "CUDA_VISIBLE_DEVICES" in checks["gpu"]["detail"]
    assert {"platform", "pins", "tensorflow", "environment", "memory"} < checks.keys()


def test_doctor_reports_every_fault_at_once(broken):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        flags = "--config=sac_pendulum", "--set=replay.capacity_steps=1e13"
        address = f"--server_address=127.0.0.1:{mute.getsockname()[1]}"
        faults = {c["check"]: c for c in _doctor(*flags, address, env=broken) if c["fix"]}
    assert faults["pins"]["detail"] == "gymnasium is 9.0."
    assert faults["pins"]["fix"] == install_advice.for_packages("gymnasium==1.3.0")
    assert "not that reverb" in faults["tensorflow"]["detail"]
    assert "replay.capacity_steps" in faults["memory"]["detail"]
    assert "Reverb does not answer" in faults["server"]["detail"]
