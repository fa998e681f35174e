"""Files that survive a crash: staged, synced, renamed, and checked when read."""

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
    """Turns a failed write into advice."""
    try:
        yield
    except OSError as error:
        if isinstance(error, SluiceError):
            raise
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = f"the disk is full ({error.strerror})" if full else str(error)
        raise SluiceError(
            f"Cannot write {what}: {cause}. All that was saved before is intact. "
            f"{'Free some space' if full else 'Fix that'}, then run the same command to resume."
        ) from None


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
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
    """Writes a JSON object with its format's version and a checksum."""
    content = {"version": version, **content}
    write_atomically(path, json.dumps({**content, "sha256": _digest(content)}, indent=1).encode())


def read_record(path: Path, version: int) -> dict[str, Any]:
    """Raises `DataError` for damage, and `ConfigError` for a sound file of a later release."""
    try:
        content = json.loads(path.read_bytes())
        intact = isinstance(content, dict) and content.pop("sha256", None) == _digest(content)
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, RecursionError):
        intact = False
    if not intact:
        raise DataError(f"{path} does not match its checksum")
    if content["version"] != version:
        raise ConfigError(
            f"{path} has format {content['version']}, and this release reads {version}. "
            "Upgrade Sluice."
        )
    return content


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def commit_folder(staged: Path, final: Path, version: int, facts: dict[str, Any]) -> None:
    """Gives a finished folder its manifest and, once all of it is on the disk, its name."""
    files = {}
    for path in sorted(staged.iterdir()):
        sync(path)
        files[path.name] = _file_digest(path)
    write_record(staged / MANIFEST, version, {**facts, "files": files})
    staged.rename(final)
    sync(final.parent)


def verify_folder(folder: Path, version: int) -> dict[str, Any]:
    """The manifest of a committed folder whose files all match it."""
    manifest = read_record(folder / MANIFEST, version)
    for name, digest in manifest["files"].items():
        try:
            if _file_digest(folder / name) != digest:
                raise DataError(f"{folder / name} does not match its checksum")
        except OSError as error:
            raise DataError(f"{folder / name} cannot be read ({error.strerror})") from None
    return manifest


def remove_folder(folder: Path) -> None:
    """Renames first, so that a crash or a reader never meets half a folder under its name."""
    shutil.rmtree(folder.rename(folder.with_name(f"{STAGING_PREFIX}old-{folder.name}")))


def clear_staging(folder: Path) -> None:
    for path in folder.glob(STAGING_PREFIX + "*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def set_aside(path: Path) -> Path:
    """Moves a damaged file or folder to where nothing overwrites or removes it."""
    folder = path.parent / "damaged"
    with saving(folder):
        folder.mkdir(exist_ok=True)
        return path.rename(folder / f"{path.name}.{time.time_ns()}")


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
