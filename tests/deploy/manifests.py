"""The manifests as kubectl renders them, and the Compose files as Compose does."""

import json
import os
import re

from ruamel.yaml import YAML

from tests.deploy.hosts import need, run
from tests.support.processes import ROOT

FOLDER = ROOT / "docker/k8s"


def render(overlay):
    """The objects by kind and name."""
    need("kubectl")
    documents = YAML(typ="safe").load_all(run("kubectl", "kustomize", FOLDER / overlay))
    return {(item["kind"], item["metadata"]["name"]): item for item in documents}


def command_line(objects, container):
    """A container's command and arguments, with variables filled in as the kubelet does."""
    variables = {}
    for source in container.get("envFrom", ()):
        variables |= objects["ConfigMap", source["configMapRef"]["name"]]["data"]
    variables |= {item["name"]: item["value"] for item in container.get("env", ())}
    return [
        [re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], word) for word in container.get(key, ())]
        for key in ("command", "args")
    ]


def compose(*files, **variables):
    """The services of compose.yaml and these files by name, given these environment variables."""
    need("docker-compose")
    files = [f"--file={name}" for name in ("compose.yaml", *files)]
    text = run(
        "docker-compose",
        *files,
        "config",
        "--format=json",
        cwd=ROOT,
        env={**os.environ, **variables},
    )
    return json.loads(text)["services"]
