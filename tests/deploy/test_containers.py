"""The image, running what the Compose file and the manifests tell it to."""

import json
import shutil
from pathlib import Path

import pytest

from tests.deploy import images, manifests
from tests.deploy.hosts import audit, need, run
from tests.support import processes
from tests.support.processes import ROOT, until


@pytest.fixture
def work(tmp_path):
    """A user's folder, with a config and an environment of their own."""
    work = tmp_path / "work"
    work.mkdir(mode=0o755)
    shutil.copy(ROOT / "tests/toy_envs.py", work)
    config = processes.tiny(
        "sac",
        env__id="toy_envs:Counting-v0",
        actors__count=3,
        env__kwargs={"log": "/mnt", "delay": 0.002},
    )
    (work / "config.yaml").write_text(json.dumps(config))
    return work


class Project:
    """Does the engine's part of `docker compose up --scale actor=3`."""

    def __init__(self, image, network, folder):
        self._image = image
        self.runs = image.new_volume(folder / "runs")
        names = "server", "learner", "actor-1", "actor-2", "actor-3"
        self.hosts = {name: network.host(name) for name in names}
        self.logs = {name: image.new_volume(folder / f"log-{name}") for name in names}

    def start(self, services, name):
        service = services[name.partition("-")[0]]
        mounts = []
        for volume in service["volumes"]:
            source = self.runs if volume["type"] == "volume" else volume["source"]
            mounts.append((source, volume["target"], "ro" if volume.get("read_only") else "rw"))
        mounts.append((self.logs[name], "/mnt", "rw"))
        return self._image.start(self.hosts[name], service["command"], mounts=mounts)

    def up(self, services):
        server = self.start(services, "server")
        until(lambda: self._image.is_healthy(self.hosts["server"]), "a healthy server")
        return [server, *(self.start(services, name) for name in list(self.hosts)[1:])]


def test_compose_resolves_its_variables_and_the_gpu_override():
    variables = {"SLUICE_CONFIG": "my run.yaml", "SLUICE_FLUSH_INTERVAL": "7"}
    plain = manifests.compose(**variables)
    gpu = manifests.compose("docker/compose.gpu.yaml", **variables)
    assert "--flush_interval=7" in plain["actor"]["command"]
    for service in plain.values():
        assert "--config=my run.yaml" in service["command"] and "ports" not in service
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
    learner = gpu.pop("learner")
    assert learner["build"] == plain["learner"]["build"] | {"target": "gpu"}
    assert set(learner["command"]) == {*plain["learner"]["command"], "--set=learner.device=gpu"}
    assert learner["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert gpu == {name: plain[name] for name in ("server", "actor")}


@pytest.mark.parametrize("preset", ["ppo_halfcheetah", "ppo_breakout", "sac_pixels"])
def test_the_image_passes_its_own_doctor(image, network, preset):
    host = network.host("host")
    image.start(host, ["doctor", f"--config={preset}"]).succeeds()
    assert not image.is_healthy(host)


def test_compose_trains_its_default_preset_and_every_container_exits(image, network, tmp_path):
    project = Project(image, network, tmp_path)
    services = manifests.compose(SLUICE_WORK=str(tmp_path))
    tmp_path.chmod(0o755)
    containers = project.up(services)
    containers[1].popen.wait(900)
    for container in containers:
        container.succeeds()
    last = processes.metrics(project.runs / "default")[-1]
    print(last["env_steps"], last["mean_return"])
    assert last["env_steps"] >= 100_000 and last["mean_return"] > 200
    assert {path.stat().st_uid for path in project.runs.rglob("*")} == {10001}

    late = project.start(services, "actor-1")
    assert late.wait() == 3 and "Gave up waiting for the replay server" in late.output


def test_compose_stops_on_a_signal_and_resumes_with_every_step(image, network, tmp_path, work):
    project = Project(image, network, tmp_path)
    run_dir = tmp_path / "runs/mine"

    def services(max_steps):
        return manifests.compose(
            SLUICE_WORK=str(work),
            SLUICE_CONFIG="config.yaml",
            SLUICE_RUN="mine",
            SLUICE_FLUSH_INTERVAL="5",
            SLUICE_FLAGS=f"--set=learner.max_steps={max_steps}",
        )

    server, *clients = project.up(services(10**9))
    actors = list(project.logs.values())[2:]
    until(lambda: all(any(log.iterdir()) for log in actors), "every replica to take steps")
    until(lambda: "temperature" in (run_dir / "metrics.jsonl").read_text(), "updates")
    for container in clients:
        images.first_process(container).terminate()
    assert [container.wait() for container in clients] == [143] * 4
    images.first_process(server).terminate()
    server.succeeds()
    stopped_at = audit([run_dir], *actors)

    containers = project.up(services(stopped_at + 500))
    for container in containers:
        container.succeeds()
    assert "Resuming from step" in containers[1].output
    assert audit([run_dir], *actors) >= stopped_at + 500


def test_the_pods_train_and_an_actor_that_comes_late_leaves(image, network, tmp_path, work):
    objects = manifests.render("cpu")

    def start(kind, name, host):
        container = objects[kind, name]["spec"]["template"]["spec"]["containers"][0]
        command, arguments = manifests.command_line(objects, container)
        mounts = [(work, "/work", "ro"), (log, "/mnt", "rw")]
        if any(mount["mountPath"] == "/runs" for mount in container["volumeMounts"]):
            mounts.append((image.new_volume(tmp_path / name), "/runs", "rw"))
        return image.start(network.host(host), arguments, mounts=mounts, entrypoint=command)

    log = image.new_volume(tmp_path / "log")
    pods = [start("Job", "actors", "actors-0"), start("Job", "learner", "learner")]
    server = start("StatefulSet", "server", "server-0.server")
    for pod in pods:
        pod.succeeds()
    assert "The run is over" in start("Job", "actors", "actors-1").succeeds().output
    images.first_process(server).terminate()
    server.succeeds()
    assert audit([tmp_path / "server/default"], log) >= 400


def test_the_gpu_image_loads_its_cuda_libraries_and_a_driver_where_gke_mounts_it(
    store, network, tmp_path
):
    need("gcc")
    image = store.build("gpu")
    host = network.host("host")
    names = "cudart.so.12 cublas.so.12 cufft.so.11 cusolver.so.11 cusparse.so.12 cudnn.so.8"
    script = (
        "import ctypes, glob, sys\n"
        "for name in sys.argv[1:]:\n"
        "    ctypes.CDLL(*glob.glob(f'/opt/sluice/lib/*/site-packages/nvidia/*/lib/lib{name}'))"
    )
    image.start(host, ["-c", script, *names.split()], entrypoint=["python"]).succeeds()
    arguments = ["doctor", "--config=ppo_cartpole", "--set=learner.device=gpu"]
    doctor = image.start(host, arguments)
    assert doctor.wait() == 3 and "no NVIDIA driver" in doctor.output
    assert "and-cuda" not in doctor.output

    driver = tmp_path / "nvidia"
    (driver / "lib64").mkdir(parents=True)
    source = "int cuDriverGetVersion(int *version) { *version = 12020; return 0; }"
    run("gcc", "-shared", "-o", driver / "lib64/libcuda.so.1", "-xc", "-", input=source)
    (image.root / "usr/local/nvidia").mkdir()
    doctor = image.start(host, arguments, mounts=[(driver, "/usr/local/nvidia", "ro")])
    assert doctor.wait() == 3 and "the driver offers none" in doctor.output
