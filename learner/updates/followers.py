"""How the chief learner leads the other learners of `TF_CONFIG`, and how they follow."""

import contextlib
import json
import logging
import threading
import time
from collections.abc import Iterator

import msgspec
import numpy as np
import tensorflow as tf

from sluice_client.errors import ConfigError, Interrupted, SluiceError
from sluice_client.network.compatibility import first_difference
from sluice_client.waiting import Wait, in_thread
from sluice_core.config import settings
from sluice_core.config.schema import Config

from ..networks.layers import Variables
from .peers import Peers
from .updater import Updater, variable_values

_log = logging.getLogger("sluice")

_CHIEF_STOP_SECONDS = 20.0


class PeerLost(SluiceError):
    exit_code = 1  # Starting again cures it.


@contextlib.contextmanager
def explain_lost_peer(peers: Peers | None) -> Iterator[None]:
    """Turns the failure of an exchange with the other learners into advice."""
    errors = tf.errors
    try:
        yield
    except (
        errors.UnavailableError, errors.AbortedError, errors.CancelledError,
        errors.DeadlineExceededError, errors.FailedPreconditionError, errors.InternalError,
    ) as error:  # fmt: skip
        if peers is None:
            raise
        cause = next((line for line in error.message.splitlines() if "ollective" in line), "")
        raise PeerLost(
            "Another learner of TF_CONFIG has gone. Start them all again, and the run resumes. "
            f"TensorFlow said: {cause[:300] or error.message[:300]}"
        ) from None


def _settings(config: Config) -> dict[str, str]:
    """What must be the same for two learners to make one update."""
    names = [f"agent.{name}" for name in msgspec.to_builtins(config.agent)]
    return (
        settings.select(config, names)
        | settings.of_every_role(config)
        | settings.select(config, ("replay.prioritized", "learner.mixed_precision"))
    )


def share(peers: Peers, config: Config, variables: Variables) -> None:
    peers.send(variable_values(variables) | {"settings": np.array(json.dumps(_settings(config)))})


def _check(config: Config, chiefs: dict[str, str]) -> None:
    if difference := first_difference(_settings(config), chiefs, "on the chief"):
        raise ConfigError(f"{difference}. Give all the same config.")


def dismiss(peers: Peers, status: str) -> None:
    try:
        in_thread(
            lambda: peers.send({"status": np.array(status)}),
            Wait("the other learners to hear of the end", timeout_seconds=10.0),
        )
    except (SluiceError, tf.errors.OpError):
        _log.warning("Another learner has already gone.")


def follow(
    peers: Peers, config: Config, fit: Updater, variables: Variables, stop: threading.Event
) -> None:
    """Makes this learner's part of each of the chief's updates, until the chief ends."""

    def serve() -> str:
        while "status" not in (arrays := in_thread(peers.receive, _idle())):
            if "settings" in arrays:
                _check(config, json.loads(str(arrays["settings"])))
            for name in variables.keys() & {key.removeprefix("variable/") for key in arrays}:
                variables[name].assign(arrays[f"variable/{name}"])
            if "updates" in arrays:
                data = {k.removeprefix("data/"): v for k, v in arrays.items() if k[:5] == "data/"}
                fit(data, int(arrays["updates"]))
        return str(arrays["status"])

    # Asked to stop together, the chief needs this one until it has finished its round.
    overdue = threading.Event()

    def count_down() -> None:
        stop.wait()
        time.sleep(_CHIEF_STOP_SECONDS)
        overdue.set()

    threading.Thread(target=count_down, daemon=True).start()
    with explain_lost_peer(peers):
        status = in_thread(serve, Wait("the chief", stop=overdue, quiet_seconds=float("inf")))
    if status == "stopped":
        raise Interrupted
    if status != "done":
        raise SluiceError("The chief learner has ended the run with an error. See its output.")


def _idle() -> Wait:
    return Wait("the chief learner's next batch", quiet_seconds=60.0)
