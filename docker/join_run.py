"""`join_run.py SERVERS COMMAND...`: runs the command once a learner trains. Exits if it has ended.

A StatefulSet's servers outlive their run, and on such a server `sluice actors` waits for the next
learner. A Job's actors belong to one run, so they must not.
"""

import contextlib
import logging
import os
import sys
import time

from sluice_core import control
from sluice_core.connection import Connection
from sluice_core.errors import SluiceError, Unavailable
from sluice_core.waiting import Wait


def _learner_status(addresses: list[str]) -> str | None:
    for address in addresses:
        with Connection(address) as connection, contextlib.suppress(Unavailable):
            if (learner := control.read_learner(connection)) is not None:
                return learner.status
    return None


def main(servers: str, *command: str) -> None:
    wait = Wait(f"a learner to train on {servers}")
    while (status := _learner_status(servers.split(","))) != "running":
        if status == "done":
            logging.warning("The run is over, so there is nothing to do.")
            return
        if status == "failed":
            raise SluiceError("The learner has ended the run with an error. See its output.")
        wait.check()
        time.sleep(1.0)
    os.execvp(command[0], command)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        main(*sys.argv[1:])
    except SluiceError as error:
        logging.error("%s", error)
        sys.exit(error.exit_code)
