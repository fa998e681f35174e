"""Writes files and folders so that they survive a crash, and checks them when they are read.

Each is written under a staging name, synced to the disk and only then renamed, so whatever has its
final name is whole. A *record* is a JSON file with a format version and a checksum. A *committed*
folder has a record, its manifest, that lists the checksum of each of its files.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sluice_client.errors import ConfigError, DataError, SluiceError

MANIFEST = "manifest.json"
STAGING_PREFIX = ".staging-"


@contextlib.contextmanager
def saving(what: object) -> Iterator[None]:
    """Turns an `OSError` in its body into a `SluiceError` that names `what` and gives the fix."""
    try:
        yield
    except OSError as error:
        if isinstance(error, SluiceError):
            raise
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = f"the disk is full ({error.strerror})" if full else str(error)
        fix = "Free some space" if full else "Fix that"
        raise SluiceError(
            f"Cannot write {what}: {cause}. All that was saved before is intact. "
            f"{fix}, then run the same command to resume."
        ) from None


def sync(path: Path) -> None:
    """Blocks until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
    """Replaces a file so that a crash leaves either all of the old content or all of the new.

    Blocks until the file is on the disk. Raises `SluiceError` if it cannot be written.
    """
    staged = path.with_name(STAGING_PREFIX + path.name)
    with saving(path):
        try:
            staged.write_bytes(data)
            sync(staged)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
        sync(path.parent)


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_record(path: Path, version: int, content: dict[str, Any]) -> None:
    """Writes a JSON object with its format's version and a checksum, by `write_atomically`."""
    content = {"version": version, **content}
    record = {**content, "sha256": _digest(content)}
    write_atomically(path, json.dumps(record, indent=1).encode())


def read_record(path: Path, version: int, earliest_version: int | None = None) -> dict[str, Any]:
    """Returns the object that `write_record` wrote, with its "version" key.

    Raises:
        DataError: The file is missing, unreadable or damaged.
        ConfigError: The file is sound, but its format is not `version`, or one from
            `earliest_version` up to that.
    """
    try:
        content = json.loads(path.read_bytes())
        intact = isinstance(content, dict) and content.pop("sha256", None) == _digest(content)
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, RecursionError):
        intact = False
    if not intact:
        raise DataError(f"{path} does not match its checksum")
    if "version" not in content:
        raise DataError(f"{path} has no version")
    if content["version"] not in range(earliest_version or version, version + 1):
        raise ConfigError(
            f"{path} has format {content['version']}, and this release reads {version}. "
            "Upgrade Sluice."
        )
    return content


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def commit_folder(staged: Path, final: Path, version: int, facts: dict[str, Any]) -> None:
    """Writes the manifest of the finished folder `staged`, and renames the folder to `final`.

    The manifest also holds `facts`. Blocks until all of the folder is on the disk.
    """
    files = {}
    for path in sorted(staged.iterdir()):
        sync(path)
        files[path.name] = _file_digest(path)
    write_record(staged / MANIFEST, version, {**facts, "files": files})
    staged.rename(final)
    sync(final.parent)


def verify_folder(folder: Path, version: int) -> dict[str, Any]:
    """Checks every file of a committed folder against its manifest, and returns the manifest.

    Raises:
        DataError: The manifest, or a file that it lists, is missing or damaged.
        ConfigError: The manifest is sound, but its format is later than `version`.
    """
    manifest = read_record(folder / MANIFEST, version, earliest_version=1)
    for name, digest in manifest["files"].items():
        try:
            if _file_digest(folder / name) != digest:
                raise DataError(f"{folder / name} does not match its checksum")
        except OSError as error:
            raise DataError(f"{folder / name} cannot be read ({error.strerror})") from None
    return manifest


def remove_folder(folder: Path) -> None:
    """Removes a folder. It is renamed first, so no crash leaves half of it under its name."""
    staged = folder.with_name(f"{STAGING_PREFIX}old-{folder.name}")
    folder.rename(staged)
    shutil.rmtree(staged)


def clear_staging(folder: Path) -> None:
    """Removes what unfinished writes have left in `folder` under staging names."""
    for path in folder.glob(STAGING_PREFIX + "*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def set_aside(path: Path) -> Path:
    """Moves a damaged file or folder into `damaged/` beside it, and returns its new path.

    Nothing overwrites or removes it there.
    """
    folder = path.parent / "damaged"
    with saving(folder):
        folder.mkdir(exist_ok=True)
        return path.rename(folder / f"{path.name}.{time.time_ns()}")


def folder_bytes(folder: Path) -> int:
    """Returns the total size of the files directly inside `folder`."""
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
