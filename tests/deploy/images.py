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
            run(
                "debootstrap",
                "--variant=minbase",
                packages,
                "bookworm",
                base,
                timeout=_BUILD_SECONDS,
            )
        container = self.buildah("from", "scratch")
        self.buildah("add", container, base, "/")
        self.buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        self.buildah("commit", "--rm", container, "localhost/base")

    def buildah(self, *arguments):
        store = f"--root={self._folder}/store", f"--runroot={self._folder}/run"
        return run(
            "buildah",
            *store,
            "--storage-driver=overlay",
            *arguments,
            env={**os.environ, "BUILDAH_ISOLATION": "chroot"},
            timeout=_BUILD_SECONDS,
        ).strip()

    def build(self, target):
        name = f"localhost/sluice:{target}"
        self.buildah(
            "build",
            "--pull-never",
            "--format=docker",
            f"--target={target}",
            f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro",
            f"--tag={name}",
            "--build-arg=BASE_IMAGE=localhost/base",
            f"--file={ROOT}/docker/Dockerfile",
            ROOT,
        )
        settings = json.loads(self.buildah("inspect", name))["Docker"]["config"]
        return Image(Path(self.buildah("mount", self.buildah("from", name))), settings)

    def close(self):
        self.buildah("rm", "--all")
        self.buildah("rmi", "--all", "--force")


class Image:
    """A built image: its mounted files, and the `settings` that its Dockerfile gave it."""

    def __init__(self, root, settings):
        self.root = root
        self.settings = settings

    def size(self):
        """The bytes of all its files, unpacked."""
        return int(run("du", "--summarize", "--bytes", self.root).split()[0])

    def is_healthy(self, host):
        """Whether the image's health check passes on this host."""
        kind, *command = self.settings["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.start(host, [], entrypoint=command).wait() == 0

    def new_volume(self, path):
        """Makes an empty volume with the owner and mode of its mount point, as an engine does."""
        run("cp", "--archive", self.root / "runs", path)
        return path

    def start(self, host, arguments, *, mounts=None, entrypoint=None):
        """Starts a container as process 1, as the image's user, unprivileged and read-only."""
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
        isolate = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh", self.root]
        mount_words = [word for mount in mounts or () for word in mount]
        become_user = ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        drop_privileges = ["--no-new-privs", "--bounding-set=-all"]
        environment = ["env", "-i", f"--chdir={self.settings['WorkingDir']}", "HOME=/tmp"]
        return host.start(
            *isolate,
            *mount_words,
            "--",
            *become_user,
            *drop_privileges,
            *environment,
            *self.settings["Env"],
            *(entrypoint or self.settings["Entrypoint"]),
            *arguments,
        )


def first_process(container):
    """The container's process 1, to which an engine sends its signals."""
    return psutil.Process(container.pid).children()[0]
