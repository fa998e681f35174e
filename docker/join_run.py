"""`join_run.py SERVERS COMMAND...`: runs the command once a learner trains. Exits if it has ended.

A StatefulSet's servers outlive their run, and on such a server `sluice actors` waits for the next
learner. A Job's actors belong to one run, so they must not.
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


def _statuses(shards: Shards) -> set[str]:
    try:
        return {learner.status for learner in shards.each(control.read_learner).values() if learner}
    except Unavailable:
        return set()


def main(servers: str, *command: str) -> None:
    wait = Wait(f"a learner to train on {servers}")
    with Shards(split_addresses(servers)) as shards:
        while not (statuses := _statuses(shards)) - {"stopped"}:
            wait.check()
            time.sleep(1.0)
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
