"""The server image, running what the Compose file and the manifests tell it to."""

import json
import sys

import numpy as np
import pytest

from tests.deploy import images, manifests
from tests.support.processes import until

_ROWS = 200

# These run in the test's own Python, on another host.
_WRITE = f"""
import sys
import numpy as np
from sluice_client import Writer

with Writer(sys.argv[1], buffer=sys.argv[2]) as writer:
    for number in range({_ROWS}):
        writer.add({{"number": np.int32(number)}}, last=number % 50 == 49)
"""
_READ = """
import sys
from sluice_client import Reader

numbers = set()
with Reader(sys.argv[1], buffer=sys.argv[2], batch_size=256) as reader:
    for _ in range(100):
        numbers.update(reader.sample().data["number"].tolist())
print(sorted(numbers))
"""
_WRITE_TRAJECTORIES = f"""
import sys
from tests.support import steps

steps.write(sys.argv[1], steps.episodes([{_ROWS}]))
"""
_SCRAPE = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture(scope="module")
def server_image(store):
    return store.build("server")


@pytest.fixture
def work(tmp_path):
    """A user's folder, with a config that has a named buffer."""
    work = tmp_path / "work"
    work.mkdir(mode=0o755)
    (work / "replay.yaml").write_text("replay: {buffers: {online: {}}}")
    return work


def _serve(image, host, arguments, mounts):
    server = image.start(host, arguments, mounts=mounts)
    until(lambda: server.popen.poll() is not None or image.is_healthy(host), "a healthy server")
    assert server.popen.poll() is None, server.output
    return server


def _stop(server):
    images.first_process(server).terminate()
    server.succeeds()


def _python(host, program, *arguments):
    return host.run(sys.executable, "-c", program, *arguments)


def _compose_service(runs, **variables):
    """The command and the mounts of `docker compose up replay`, with `runs` as its volume."""
    service = manifests.compose(COMPOSE_PROFILES="replay", **variables)["replay"]
    work, volume = service["volumes"]
    mounts = [(work["source"], work["target"], "ro"), (runs, volume["target"], "rw")]
    return service["command"], mounts


def test_compose_keeps_the_service_apart_and_publishes_it_on_loopback_only():
    assert "replay" not in manifests.compose()
    service = manifests.compose(COMPOSE_PROFILES="replay", SLUICE_PORT="9000")["replay"]
    assert service["build"]["target"] == "server"
    assert "depends_on" not in service
    assert service["command"] == ["server", "--listen=all", "--run_dir=/runs/default"]
    (port,) = service["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "9000", 8008)


def test_it_is_at_most_a_quarter_of_the_cpu_image(server_image, image):
    print(f"server: {server_image.size():,} bytes; cpu: {image.size():,} bytes")
    assert server_image.size() <= image.size() / 4


def test_the_compose_service_has_its_rows_after_a_signal_and_a_restart(
    server_image, network, tmp_path, work
):
    host = network.host("replay")
    client = network.host("client")
    arguments, mounts = _compose_service(
        server_image.new_volume(tmp_path / "runs"),
        SLUICE_WORK=str(work),
        SLUICE_CONFIG="replay.yaml",
        SLUICE_FLAGS="--metrics_port=0.0.0.0:9090",
    )

    server = _serve(server_image, host, arguments, mounts)
    _python(client, _WRITE, "replay:8008", "online")
    _stop(server)

    server = _serve(server_image, host, arguments, mounts)
    assert json.loads(_python(client, _READ, "replay:8008", "online")) == list(range(_ROWS))
    assert "sluice_table_" in _python(client, _SCRAPE, "http://replay:9090/metrics")
    status = server_image.start(host, ["status", "--server_address=127.0.0.1:8008"])
    assert "online" in status.succeeds().stdout
    _stop(server)
    inspection = server_image.start(host, ["inspect", "--run_dir=/runs/default"], mounts=mounts)
    assert "Every checksum matches" in inspection.succeeds().stdout


def test_the_service_pod_has_its_rows_after_it_is_killed(server_image, network, tmp_path):
    objects = manifests.render("service")
    pod = objects["StatefulSet", "server"]["spec"]["template"]["spec"]
    _, arguments = manifests.command_line(objects, pod["containers"][0])
    files = tmp_path / "files"
    files.mkdir(mode=0o755)
    for name, text in objects["ConfigMap", pod["volumes"][0]["configMap"]["name"]]["data"].items():
        (files / name).write_text(text)
    mounts = [(files, "/work", "ro"), (server_image.new_volume(tmp_path / "runs"), "/runs", "rw")]
    host = network.host("server-0.server")
    client = network.host("client")

    server = _serve(server_image, host, arguments, mounts)
    _python(client, _WRITE, "server-0.server:8008", "online")
    server.kill_all()

    _serve(server_image, host, arguments, mounts)
    numbers = json.loads(_python(client, _READ, "server-0.server:8008", "online"))
    assert numbers == list(range(_ROWS))


def test_it_serves_with_no_config_and_exports_to_numpy(server_image, network, tmp_path, work):
    host = network.host("replay")
    runs = server_image.new_volume(tmp_path / "runs")
    arguments, mounts = _compose_service(runs, SLUICE_WORK=str(work))
    server = _serve(server_image, host, arguments, mounts)
    _python(network.host("client"), _WRITE_TRAJECTORIES, "replay:8008")
    _stop(server)

    export = ["export-replay", "--run_dir=/runs/default", "--output=/runs/steps.npz"]
    server_image.start(host, export, mounts=mounts).succeeds()
    with np.load(runs / "steps.npz") as dataset:
        assert len(dataset["rewards"]) == _ROWS


@pytest.mark.parametrize(
    "arguments",
    [
        ["server", "--config=ppo_cartpole"],
        ["server", "--set=replay.tables.plain.max_size=10", "--run_dir=/tmp/run"],
        ["export-replay", "--run_dir=/runs", "--output=/tmp/dataset-v0"],
        ["train", "--config=ppo_cartpole", "--run_dir=/tmp/run"],
        ["eval", "--run_dir=/tmp/run"],
    ],
)
def test_it_refuses_in_one_line_what_needs_the_cpu_image(server_image, network, arguments):
    container = server_image.start(network.host("host"), arguments)
    assert container.wait() == 2
    (line,) = container.output.splitlines()
    assert "Use the cpu image" in line
