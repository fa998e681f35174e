"""The manifests on a real API server, with its controllers. The test plays the kubelet."""

import json
import secrets
import subprocess

import pytest

from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.deploy import manifests
from tests.deploy.hosts import need, run
from tests.support.processes import until


class Cluster:
    """A Kubernetes control plane with no nodes, on a host of the test's own network."""

    def __init__(self, network, folder):
        need("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
        self._host = network.host("control-plane")
        token = secrets.token_hex(16)
        key = folder / "accounts.key"
        config = folder / "kubeconfig"
        self._kubectl = "kubectl", f"--kubeconfig={config}", f"--cache-dir={folder}/cache"
        run("openssl", "genrsa", "-out", key, "2048")
        (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        server = {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}
        context = {"cluster": "test", "user": "admin", "namespace": "sluice"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        }
        config.write_text(json.dumps(kubeconfig))
        self._host.start("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
        self._host.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        until(lambda: self.attempt("get", "--raw=/readyz").returncode == 0, "the API server")
        self._host.start(
            "kube-controller-manager",
            f"--kubeconfig={config}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=job,statefulset,serviceaccount,garbagecollector,pvc-protection",
        )

    def attempt(self, *arguments):
        """Runs a kubectl command that may fail."""
        command = map(str, (*self._host.enter(), *self._kubectl, *arguments))
        return subprocess.run(list(command), capture_output=True, text=True, timeout=60)

    def kubectl(self, *arguments):
        return self._host.run(*self._kubectl, *arguments)

    def apply(self, overlay):
        self.kubectl(
            "apply", "--validate=strict", "--warnings-as-errors", "-k", manifests.FOLDER / overlay
        )

    def pods(self, role):
        """The names of a role's pods that have not ended. With no node, they stay pending."""
        found = self.kubectl(
            "get",
            "pods",
            f"-lapp.kubernetes.io/component={role}",
            "-ojson",
            "--field-selector=status.phase=Pending",
        )
        return [pod["metadata"]["name"] for pod in json.loads(found)["items"]]

    def await_pods(self, **counts):
        for role, count in counts.items():
            until(lambda: len(self.pods(role)) == count, f"{count} of {role}")  # noqa: B023

    def end_pod(self, role, exit_code):
        state = {"terminated": {"exitCode": exit_code}}
        container = {
            "name": role,
            "state": state,
            "image": "-",
            "imageID": "-",
            "ready": False,
            "restartCount": 0,
        }
        status = {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": [container]}
        self.kubectl(
            "patch",
            "pod",
            self.pods(role)[0],
            "--subresource=status",
            "--type=merge",
            "--patch",
            json.dumps({"status": status}),
        )


@pytest.fixture
def cluster(network, tmp_path):
    return Cluster(network, tmp_path)


def test_every_overlay_is_admitted_as_restricted_pods(cluster):
    for overlay, servers in (("base", 1), ("cpu", 1), ("shards", 3)):
        cluster.apply(overlay)
        cluster.await_pods(server=servers, learner=1, actor=4)
        objects = manifests.render(overlay)
        learner = objects["Job", "learner"]["spec"]["template"]["spec"]["containers"][0]
        arguments = manifests.command_line(objects, learner)[1]
        addresses = ",".join(f"{pod}.server:8008" for pod in cluster.pods("server"))
        assert f"--server_address={addresses}" in arguments
        has_gpu = "nvidia.com/gpu" in learner["resources"]["limits"]
        assert has_gpu == ("--set=learner.device=gpu" in arguments) == (overlay != "cpu")
        cluster.kubectl("delete", "jobs,statefulsets", "--all", "--cascade=foreground")
    assert len(cluster.kubectl("get", "pvc", "-oname").split()) == 4
    assert "PodSecurity" in cluster.attempt("run", "unrestricted", "--image=none").stderr


def test_the_service_overlay_is_one_restricted_server_beside_a_training_run(cluster):
    cluster.apply("base")
    cluster.apply("service")
    pods = "get", "pods", "--namespace=sluice-replay", "-ojson"
    (pod,) = until(lambda: json.loads(cluster.kubectl(*pods))["items"], "the service's pod")
    assert pod["spec"]["containers"][0]["image"].endswith(":server")
    others = cluster.kubectl("get", "jobs,pvc", "--namespace=sluice-replay", "-oname")
    assert others.split() == ["persistentvolumeclaim/replay-server-0"]
    unrestricted = cluster.attempt("run", "other", "--namespace=sluice-replay", "--image=none")
    assert "PodSecurity" in unrestricted.stderr
    cluster.await_pods(server=1, learner=1, actor=4)


def test_actors_scale_are_replaced_and_stop_with_the_run(cluster):
    cluster.apply("base")
    cluster.await_pods(actor=4, learner=1)
    for count in (7, 3):
        size = json.dumps({"spec": {"completions": count, "parallelism": count}})
        cluster.kubectl("patch", "job", "actors", "--patch", size)
        cluster.await_pods(actor=count)
    cluster.end_pod("actor", 1)
    cluster.end_pod("learner", 137)
    cluster.await_pods(actor=3, learner=1)
    cluster.end_pod("actor", 0)
    cluster.kubectl("wait", "job/actors", "--for=condition=Complete", "--timeout=100s")
    assert cluster.pods("actor") == []
    cluster.end_pod("learner", 2)
    cluster.kubectl("wait", "job/learner", "--for=condition=Failed", "--timeout=100s")
    assert cluster.pods("learner") == []


def test_the_manifests_config_can_train():
    config = loader.load(manifests.FOLDER / "base/config.yaml")
    assert make_task(config).agent.type == "sac"
