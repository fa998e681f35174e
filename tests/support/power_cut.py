"""Simulates a power cut, from notes of what each `os.fsync` has made safe.

It assumes only what POSIX promises. A file keeps the bytes that it had when it was last synced, and
a folder keeps the names that it had. Each later change may be kept or lost, whatever becomes of the
others. Sluice never overwrites a file in place, so a file's size says which bytes were synced.
"""

import contextlib
import json
import os
import shutil
import stat
import threading
from pathlib import Path
from typing import NamedTuple

_real_fsync = os.fsync


class Node(NamedTuple):
    """What a name in a folder stands for."""

    inode: int
    is_folder: bool


class SyncLog:
    """Notes what has been synced under a folder. The notes are files, and outlive the process.

    Args:
        root: The folder to watch.
        notes: A folder for the notes.
        links: A folder on the same file system as `root`. A hard link there keeps a file's content
            until its deletion has been synced.
    """

    def __init__(self, root, notes, links):
        self.root = Path(root)
        self._notes = Path(notes)
        self._links = Path(links)
        self._lock = threading.Lock()

    def watched_path(self, descriptor):
        """The path of an open file or folder, or None if it is not under `root`."""
        path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
        return path if path.is_relative_to(self.root) else None

    def fsync(self, descriptor):
        """Stands in for `os.fsync`, for what is under `root`. It does not wait for the disk."""
        path = self.watched_path(descriptor)
        if path is None:
            _real_fsync(descriptor)
            return
        with self._lock:
            self._note(path)

    def reset(self):
        """Makes `root` if it is missing, and takes all that is in it as synced."""
        for folder in (self._notes, self._links):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        self.root.mkdir(parents=True, exist_ok=True)
        for path in [self.root, *self.root.rglob("*")]:
            self._note(path)

    def cut_power(self, generator):
        """Leaves under `root` what a power cut might. Nothing may be writing there."""
        image = self.image(
            is_undone=lambda _: generator.random() < 0.5, tear=lambda tail: torn(tail, generator)
        )
        write_image(image, self.root)
        self.reset()

    def image(self, is_undone, tear):
        """Returns what a power cut would leave now: bytes by path, with None for a folder.

        Args:
            is_undone: Is given the path of each name that has been made, replaced or removed since
                its folder was synced, and says whether that change is lost.
            tear: Is given the unsynced end of a file, and returns what is left of it.
        """
        image = {}

        def add_folder(inode, folder):
            synced = self._synced_names(inode)
            current = _names_in(self.root / folder)
            for name in sorted(synced.keys() | current.keys()):
                path = folder / name
                node = current.get(name)
                source = self.root / path
                if node != synced.get(name) and is_undone(path):
                    node = synced.get(name)
                    source = node and self._links / str(node.inode)
                if node is None:
                    continue
                if node.is_folder:
                    image[path] = None
                    add_folder(node.inode, path)
                else:
                    data = source.read_bytes()
                    size = self._read_note(node.inode) or 0
                    image[path] = data[:size] + (tear(data[size:]) if data[size:] else b"")

        add_folder(self.root.stat().st_ino, Path())
        return image

    def _note(self, path):
        status = path.stat()
        if not stat.S_ISDIR(status.st_mode):
            self._link(path, status.st_ino)  # Its inode's number must not be used again.
            self._write_note(status.st_ino, status.st_size)
            return
        before = set(self._synced_names(status.st_ino).values())
        names = _names_in(path)
        for name, node in names.items():
            if node not in before and not node.is_folder:
                self._link(path / name, node.inode)
        self._write_note(status.st_ino, names)
        for node in before - set(names.values()):
            self._release_if_deleted(node.inode)

    def _link(self, path, inode):
        with contextlib.suppress(FileExistsError):
            os.link(path, self._links / str(inode))

    def _release_if_deleted(self, inode):
        link = self._links / str(inode)
        if link.exists() and link.stat().st_nlink == 1:
            (self._notes / str(inode)).unlink(missing_ok=True)
            link.unlink()

    def _synced_names(self, inode):
        return {name: Node(*node) for name, node in (self._read_note(inode) or {}).items()}

    def _read_note(self, inode):
        path = self._notes / str(inode)
        return json.loads(path.read_text()) if path.exists() else None

    def _write_note(self, inode, note):
        staged = self._notes / "staged"
        staged.write_text(json.dumps(note))
        staged.replace(self._notes / str(inode))


def torn(tail, generator):
    """Returns the unsynced end of a file as lost, whole, cut short, zeroed or partly written."""
    start, end = sorted(generator.randrange(len(tail) + 1) for _ in range(2))
    with_hole = tail[:start] + bytes(end - start) + tail[end:]
    return generator.choice([b"", tail, tail[:end], bytes(len(tail)), with_hole])


def write_image(image, root):
    """Replaces the folder `root` with what `SyncLog.image` returned."""
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    for path, data in image.items():
        if data is None:
            (root / path).mkdir()
        else:
            (root / path).write_bytes(data)


def _names_in(folder):
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as entries:
        return {entry.name: Node(entry.inode(), entry.is_dir()) for entry in entries}
