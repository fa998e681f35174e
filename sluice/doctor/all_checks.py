"""Runs every check of `sluice doctor`, in order."""

import threading
from collections.abc import Iterator, Sequence

from sluice_client.errors import ConfigError
from sluice_core.config.schema import Config
from sluice_core.envs.task import make_task

from . import dependencies, memory, server, system, tensorflow_import
from .finding import Finding


def examine_all(
    config: Config | None, addresses: Sequence[str], stop: threading.Event
) -> Iterator[Finding]:
    """Checks this machine, the config if there is one, and each server. Yields as it goes."""
    yield system.examine()
    yield dependencies.examine()
    device = "auto" if config is None else config.learner.device
    yield from tensorflow_import.examine(device, stop)
    task = None
    if config is not None and config.agent is not None:
        try:
            task = make_task(config)
        except ConfigError as error:
            yield Finding("environment", "fault", str(error), "Correct that in the config.")
        else:
            yield Finding("environment", "ok", f"{task.env.id} suits {task.agent.type}.")
    yield memory.examine(task)
    for address in addresses:
        yield server.examine(address, task)
