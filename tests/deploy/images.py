"""Builds the Dockerfile with buildah, and runs an image in namespaces as an engine would."""

import json
import os
from pathlib import Path

import psutil

from tests.deploy.hosts import run
from tests.support.processes import ROOT

_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_BUILD_SECONDS = 1800


class Store:
    """Images on a Debian base that is made here, so that no image is pulled."""

    def __init__(self, folder, base):
        self._folder = folder
        if not (base / "usr/bin/python3").exists():
            packages = "--include=python3,python3-venv,python3-distutils,ca-certificates"
            run("debootstrap", "--variant=minbase", packages, "bookworm", base,
                timeout=_BUILD_SECONDS)  # fmt: skip
        container = self.buildah("from", "scratch")
        self.buildah("add", container, base, "/")
        self.buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        self.buildah("commit", "--rm", container, "localhost/base")

    def buildah(self, *arguments):
        store = f"--root={self._folder}/store", f"--runroot={self._folder}/run"
        return run("buildah", *store, "--storage-driver=overlay", *arguments,
                   env={**os.environ, "BUILDAH_ISOLATION": "chroot"},
                   timeout=_BUILD_SECONDS).strip()  # fmt: skip

    def build(self, target):
        name = f"localhost/sluice:{target}"
        self.buildah("build", "--pull-never", "--format=docker", f"--target={target}",
                     f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro", f"--tag={name}",
                     "--build-arg=BASE_IMAGE=localhost/base", f"--file={ROOT}/docker/Dockerfile",
                     ROOT)  # fmt: skip
        settings = json.loads(self.buildah("inspect", name))["Docker"]["config"]
        return Image(Path(self.buildah("mount", self.buildah("from", name))), settings)

    def close(self):
        self.buildah("rm", "--all")
        self.buildah("rmi", "--all", "--force")


class Image:
    def __init__(self, root, settings):
        self.root, self.settings = root, settings

    def new_volume(self, path):
        """An engine gives an empty volume the owner and mode of its mount point."""
        run("cp", "--archive", self.root / "runs", path)
        return path

    def start(self, host, arguments, *, mounts=None, entrypoint=None):
        """As process 1, as the image's user, with no capabilities and a read-only root."""
        script = """
            set -e; root=$1; shift
            mount --bind -o ro "$root" "$root"
            mount -t proc proc "$root/proc"; mount --rbind /dev "$root/dev"
            mount --rbind /sys "$root/sys"; mount -t tmpfs none "$root/tmp"
            mount --bind /etc/hosts "$root/etc/hosts"
            while [ "$1" != -- ]; do mount --bind -o "$3" "$1" "$root$2"; shift 3; done; shift
            exec chroot "$root" "$@"
        """
        (self.root / "etc/hosts").touch()
        user, group = self.settings["User"].split(":")
        return host.start(
            "unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh", self.root,
            *(part for mount in mounts or () for part in mount), "--",
            "setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--no-new-privs",
            "--bounding-set=-all", "env", "-i", f"--chdir={self.settings['WorkingDir']}",
            "HOME=/tmp", *self.settings["Env"], *(entrypoint or self.settings["Entrypoint"]),
            *arguments,
        )  # fmt: skip


def first_process(container):
    return psutil.Process(container.pid).children()[0]
