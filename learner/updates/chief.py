"""What the chief learner sends to the other learners of `TF_CONFIG`, its followers.

The chief is the first learner there, and the only one that reads replay, publishes and saves. It
sends its settings and variables at the start, and the run's status at the end. In between it sends
the data of each round, which is the updates between two publications of the policy. Each broadcast
is a dict of arrays, under the names below.
"""

import json
import logging
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf

from sluice_client.errors import SluiceError
from sluice_client.waiting import Wait, in_thread
from sluice_core.config import settings
from sluice_core.config.schema import Config

from ..networks.layers import Variables
from .peers import Peers

SETTINGS = "settings"  # The JSON text of `shared_settings`.
UPDATES = "updates"  # How many updates to make.
STATUS = "status"  # How the run ended: "done", "stopped" or "failed".
VARIABLE_PREFIX = "variable/"  # Before the name of a variable to assign.
DATA_PREFIX = "data/"  # Before the name of a column to train on.

_log = logging.getLogger("sluice")

_END_TIMEOUT_SECONDS = 10.0


def shared_settings(config: Config) -> settings.Settings:
    """Returns the settings that must be the same for two learners to make one update."""
    agent_keys = [f"agent.{name}" for name in msgspec.to_builtins(config.agent)]
    return (
        settings.select(config, agent_keys)
        | settings.of_every_role(config)
        | settings.select(config, ("replay.prioritized", "learner.mixed_precision"))
    )


def send_start(peers: Peers, config: Config, variables: Variables) -> None:
    """Sends the settings to check and the variables to start from. Blocks until they are taken."""
    settings_text = json.dumps(shared_settings(config))
    peers.send(_values_of(variables) | {SETTINGS: np.array(settings_text)})


def send_round(peers: Peers, data: Mapping[str, Any], updates: int, variables: Variables) -> None:
    """Tells the followers to assign `variables`, and then to make `updates` updates on `data`.

    It blocks until they have taken the arrays.
    """
    columns = {DATA_PREFIX + name: np.asarray(column) for name, column in data.items()}
    peers.send(columns | _values_of(variables) | {UPDATES: np.array(updates)})


def send_end(peers: Peers, status: str) -> None:
    """Tells the followers how the run ended. If one has gone, it warns after a short wait."""
    wait = Wait("the other learners to hear of the end", timeout_seconds=_END_TIMEOUT_SECONDS)
    try:
        in_thread(lambda: peers.send({STATUS: np.array(status)}), wait)
    except (SluiceError, tf.errors.OpError):
        _log.warning("Another learner has already gone.")


def _values_of(variables: Variables) -> dict[str, np.ndarray]:
    return {VARIABLE_PREFIX + name: variable.numpy() for name, variable in variables.items()}
