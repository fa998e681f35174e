"""A server that is told to stop confirms no item that its last snapshot lacks."""

import contextlib
import signal

import numpy as np
import pytest

from sluice import FlushingObserver, ReplayServer, SluiceError
from sluice.inspection import inspect_run
from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks, reverb_protocol
from tests.support import processes, steps


def saved_items(run_dir, table):
    return inspect_run(run_dir)["snapshots"][-1]["tables"][table]["items"]


def test_sigterm_while_an_observer_writes_loses_no_confirmed_item(run_dir, tmp_path):
    config = processes.config_flag(tmp_path, {"replay": {"tables": {"t": {"max_size": 10**6}}}})
    port = processes.free_ports(1)
    [call, *_] = steps.episodes([2])
    confirmed = 0
    with processes.role(
        "replay_server", config, f"--run_dir={run_dir}", f"--port={port}"
    ) as server:
        server.says("Serving at")
        observer = FlushingObserver(f"127.0.0.1:{port}", "t", 1, timeout_seconds=1)
        with pytest.raises(TimeoutError):
            while True:
                observer(call)
                observer.flush()
                confirmed += 1
                if confirmed == 50:
                    server.popen.send_signal(signal.SIGTERM)
        with contextlib.suppress(SluiceError):
            observer.close()
        server.succeeds()
    assert confirmed >= 50
    assert saved_items(run_dir, "t") in (confirmed, confirmed + 1)


def test_items_that_wait_at_a_full_queue_are_not_confirmed_by_a_stop(run_dir):
    queue = {"max_size": 3, "max_times_sampled": 1, "rate_limiter": {"type": "queue"}}
    config = {"replay": {"tables": {"training_table": queue}}}
    request = reverb_protocol.InsertRequest()
    for number in range(10):
        chunks.add_whole_item(request, [np.int64([number])], ["training_table"])
    with ReplayServer(config, run_dir=run_dir) as server, Connection(server.address) as connection:
        stream = connection.open_inserts()
        stream.send(request)
        assert stream.wait(processes.PATIENCE_SECONDS, most_pending=7)
        server.close()
        with pytest.raises(Unavailable):
            stream.wait(processes.PATIENCE_SECONDS)
    assert (stream.pending, saved_items(run_dir, "training_table")) == (7, 3)
    ReplayServer(config, run_dir=run_dir, port=server.port).close()  # The port is free again.
