"""Asks Linux how much memory this process has, and how much it may have, and gives some back."""

import ctypes
import os
import resource
from collections.abc import Iterator
from pathlib import Path


def limit_bytes(root: Path = Path("/")) -> tuple[int, str]:
    """The memory that this process may use: the machine's, or a control group's lower limit.

    Args:
        root: The folder that holds `proc` and `sys`.

    Returns:
        The bytes, and the words that introduce them in a message, such as "this machine has".
    """
    machine_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [(machine_bytes, "this machine has")]
    limits += [(limit, "this container is limited to") for limit in _control_group_limits(root)]
    return min(limits)


def resident_bytes() -> int:
    """The memory that this process occupies."""
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE")


def usable_bytes() -> int:
    """Like `limit_bytes`, but also keeps within `ulimit -v` and `ulimit -d`."""
    pages = [int(count) for count in Path("/proc/self/statm").read_text().split()]
    mapped_pages = {resource.RLIMIT_AS: pages[0], resource.RLIMIT_DATA: pages[5]}
    limits = [limit_bytes()[0]]
    for kind, mapped in mapped_pages.items():
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            # Libraries and the stacks of threads count against these without being resident.
            limits.append(limit - mapped * os.sysconf("SC_PAGE_SIZE") + resident_bytes())
    return min(limits)


def release_free_pages() -> None:
    """Returns freed memory to the system. glibc keeps it while anything above it is in use."""
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim is not None:
        malloc_trim(0)


def _control_group_limits(root: Path) -> Iterator[int]:
    """Yields the memory limit of each control group that this process is in, at any depth."""
    for line in _read_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, group_name = line.split(":", 2)
        if controllers == "":  # Version 2 of control groups.
            file_name = "memory.max"
        elif "memory" in controllers.split(","):
            file_name = "memory.limit_in_bytes"
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for folder in (group, *group.parents):
            text = _read_or_empty(root / "sys/fs/cgroup" / controllers / folder / file_name).strip()
            if text.isdecimal():
                yield int(text)


def _read_or_empty(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
