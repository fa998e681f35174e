"""Runs several actors, each in a process of its own."""

import logging
import tempfile
from collections.abc import Sequence

from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.monitoring import prometheus
from sluice_core.processes.child_group import (
    ACTOR_STOP_SECONDS,
    ChildGroup,
    actor_silence_seconds,
    failure_code,
)
from sluice_core.processes.stopping import StopRequest

_log = logging.getLogger("sluice")

_POLL_SECONDS = 0.1


def supervise_actors(
    config: Config, addresses: Sequence[str], metrics: prometheus.Endpoint | None, stop: StopRequest
) -> int:
    """Runs `actors.count` actor processes, restarts any that crashes, and returns an exit code.

    Blocks until all of them have ended, one has failed for good, or `stop` is set.
    """
    with (
        tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as config_file,
        ChildGroup(
            config,
            _log.info,
            stop_seconds=ACTOR_STOP_SECONDS,
            max_silence_seconds=actor_silence_seconds(config),
        ) as group,
    ):
        config_file.write(loader.to_yaml(config))
        config_file.flush()
        for index in range(config.actors.count):
            arguments = [
                f"--config={config_file.name}",
                f"--server_address={','.join(addresses)}",
                "--num_actors=1",
                *prometheus.flags_for_child(metrics, index),
            ]
            group.start(f"actor {index}", "actors", arguments)

        while not stop.wait(_POLL_SECONDS) and failure_code(group.children) is None:
            for child in group.children:
                child.poll()
            if all(child.exit_code is not None for child in group.children):
                break

    code = failure_code(group.children)
    if code is not None:
        return code
    return stop.exit_code if stop.is_set() else 0
