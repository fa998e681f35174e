"""The whole work of a follower, which is to make its part of each of the chief's updates.

Of the learner processes that `TF_CONFIG` names, the first is the chief, which reads replay,
publishes and saves. The others are its followers.
"""

import json
import math
import threading
import time

import numpy as np

from sluice_client.errors import ConfigError, Interrupted, SluiceError
from sluice_client.network.compatibility import first_difference
from sluice_client.waiting import Wait, in_thread
from sluice_core.config.schema import Config

from ..networks.layers import Variables
from . import chief
from .peers import Peers, explain_lost_peer
from .updater import Updater

# When all are asked to stop together, the chief needs its followers to finish its current updates.
_GRACE_SECONDS = 20.0


def follow(
    peers: Peers, config: Config, updater: Updater, variables: Variables, stop: threading.Event
) -> None:
    """Makes this learner's part of each of the chief's updates, and blocks until the run ends.

    TensorFlow's collective operations cannot be interrupted, so the calling thread only waits, and
    daemon threads do the work. One uses `updater` and `variables`. It starts another for each
    `peers.receive`, and waits for that, so that it can log a long silence. A third times the grace
    period after `stop` is set. They may still be running when this raises.

    Raises:
        ConfigError: If this learner's config differs from the chief's.
        Interrupted: If the chief was stopped, or has not ended the run soon after `stop` was set.
        PeerLost: If another learner has gone.
        SluiceError: If the chief ended the run with an error.
    """
    grace_is_over = _set_later(after=stop, delay_seconds=_GRACE_SECONDS)
    wait = Wait("the chief", stop=grace_is_over, quiet_seconds=math.inf)
    with explain_lost_peer(peers):
        status = in_thread(lambda: _follow_until_end(peers, config, updater, variables), wait)
    if status == "stopped":
        raise Interrupted
    if status != "done":
        raise SluiceError("The chief learner has ended the run with an error. See its output.")


def _follow_until_end(peers: Peers, config: Config, updater: Updater, variables: Variables) -> str:
    """Acts on each of the chief's broadcasts, and returns the status in the last."""
    while True:
        wait = Wait("the chief learner's next batch", quiet_seconds=60.0)
        arrays = in_thread(peers.receive, wait)
        if chief.STATUS in arrays:
            return str(arrays[chief.STATUS])
        if chief.SETTINGS in arrays:
            _check_settings(config, json.loads(str(arrays[chief.SETTINGS])))
        for name, value in _with_prefix(arrays, chief.VARIABLE_PREFIX).items():
            if name in variables:
                variables[name].assign(value)
        if chief.UPDATES in arrays:
            updater(_with_prefix(arrays, chief.DATA_PREFIX), int(arrays[chief.UPDATES]))


def _with_prefix(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """The arrays whose names start with `prefix`, under the rest of their names."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def _check_settings(config: Config, chief_settings: dict[str, str]) -> None:
    difference = first_difference(chief.shared_settings(config), chief_settings, "on the chief")
    if difference:
        raise ConfigError(f"{difference}. Give all the same config.")


def _set_later(after: threading.Event, delay_seconds: float) -> threading.Event:
    """A new event, which a daemon thread sets `delay_seconds` later than `after` is set."""
    later = threading.Event()

    def count_down() -> None:
        after.wait()
        time.sleep(delay_seconds)
        later.set()

    threading.Thread(target=count_down, daemon=True).start()
    return later
