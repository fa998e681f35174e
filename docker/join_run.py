"""Runs a command once a learner is training on some servers, or exits if their run has ended.

Usage: join_run.py SERVERS COMMAND...

In Kubernetes, the servers of a StatefulSet outlive their run, and on such a server `sluice actors`
waits for the next learner. The actors of a Job belong to one run, so they start from here.
"""

import logging
import os
import sys
import time

from sluice_client.errors import SluiceError, Unavailable
from sluice_client.network import control
from sluice_client.network.addresses import split_addresses
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait

_POLL_SECONDS = 1.0


def _learner_statuses(shards: Shards) -> set[str]:
    """What the servers that answer say of their learner."""
    try:
        learners = shards.each(control.read_learner).values()
    except Unavailable:
        return set()
    return {learner.status for learner in learners if learner is not None}


def main(servers: str, *command: str) -> None:
    """Blocks until a learner is running or has ended the run. If it is running, becomes `command`.

    Raises:
        SluiceError: The learner has failed.
    """
    wait = Wait(f"a learner to train on {servers}")
    with Shards(split_addresses(servers)) as shards:
        # A learner that was stopped has not ended the run, since another may resume it.
        while (statuses := _learner_statuses(shards)) <= {"stopped"}:
            wait.check()
            time.sleep(_POLL_SECONDS)
    if "failed" in statuses:
        raise SluiceError("The learner has ended the run with an error. See its output.")
    if "done" in statuses:
        logging.warning("The run is over, so there is nothing to do.")
    else:
        os.execvp(command[0], command)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        main(*sys.argv[1:])
    except SluiceError as error:
        logging.error("%s", error)
        sys.exit(error.exit_code)
