"""Checks memory."""

from replay_server.store import memory as planner
from sluice_client.errors import ConfigError
from sluice_core.config.to_replay_spec import buffer_spec
from sluice_core.envs.task import Task

from .finding import Finding

_LEAST_BYTES = 2e9


def examine(task: Task | None) -> Finding:
    limit, holder = planner.limit_bytes()
    detail = f"{holder.capitalize()} {limit / 1e9:.1f} GB."
    needed = 0.0
    if task is not None:
        try:
            needed = planner.estimate_bytes(
                buffer_spec(task.config), planner.plan_blocks(buffer_spec(task.config), task.layout)
            )
        except ConfigError as error:
            return Finding(
                "memory",
                "fault",
                str(error),
                "Change that key, or run the server where there is more memory.",
            )
        detail += f" A full server needs an estimated {needed / 1e9:.1f} GB."
    if limit < needed + _LEAST_BYTES:
        return Finding("memory", "warning", detail,
                       "Allow 2 GB more than the server needs to run every role here.")  # fmt: skip
    return Finding("memory", "ok", detail)
