"""Checks that this machine has the memory for a full replay server and the other roles."""

from replay_server import process_memory
from sluice import server_memory
from sluice_client.errors import ConfigError
from sluice_core.envs.task import Task

from .finding import Finding

_OTHER_ROLES_BYTES = 2e9


def examine(task: Task | None) -> Finding:
    """Reports the memory of this machine or container, and what the task's server would need."""
    limit, limit_phrase = process_memory.limit_bytes()
    detail = f"{limit_phrase.capitalize()} {limit / 1e9:.1f} GB."
    server_bytes = 0.0
    if task is not None:
        try:
            server_bytes = server_memory.estimate_bytes(task, must_fit_here=True)
        except ConfigError as error:
            return Finding(
                "memory",
                "fault",
                str(error),
                "Change that key, or run the server where there is more memory.",
            )
        detail += f" A full server needs an estimated {server_bytes / 1e9:.1f} GB."
    if limit < server_bytes + _OTHER_ROLES_BYTES:
        fix = "Allow 2 GB more than the server needs to run every role here."
        return Finding("memory", "warning", detail, fix)
    return Finding("memory", "ok", detail)
