"""Prepares a server's process for the campaign. Python runs it first, if it is on `PYTHONPATH`.

It has the server note its syncs for a power cut, die at one of them on request, and archive more
often. `server_folder.py` is the other side.
"""

import json
import os
import signal
import sys
from pathlib import Path

# A capacity that evicts nothing would leave 4,096 messages between two times of archiving.
_MESSAGES_TO_ARCHIVE = 64


def _prepare_server(root, notes, links, request):
    from replay_server.ingest import archiver
    from tests.support.power_cut import SyncLog

    assert archiver._MOST_MESSAGES > _MESSAGES_TO_ARCHIVE
    archiver._MOST_MESSAGES = _MESSAGES_TO_ARCHIVE
    log = SyncLog(root, notes, links)
    syncs_since_request = 0

    def fsync(descriptor):
        nonlocal syncs_since_request
        if os.path.islink(request):
            syncs_since_request += 1
            if syncs_since_request >= int(os.readlink(request)):
                os.kill(os.getpid(), signal.SIGKILL)
        log.fsync(descriptor)

    os.fsync = fsync


if {"server", "replay_server"} & set(sys.orig_argv):
    sys.path.append(str(Path(__file__).parents[4]))
    _prepare_server(**json.loads(os.environ["SLUICE_CAMPAIGN"]))
