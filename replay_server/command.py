"""`python -m replay_server`."""

import logging
import os

from sluice_client.errors import ConfigError
from sluice_core.monitoring import prometheus
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest

from .entry import spec_for
from .server import Server

_log = logging.getLogger("sluice")

_DEFAULT_PORT = 8008


def _define(flags: cli.Flags) -> None:
    flags.add_config()
    flags.add_text("run_dir", "The run's folder. Replay is saved in its replay/ part.")
    flags.add_text("port", f"The port to listen on (default {_DEFAULT_PORT}).")
    flags.add_text("listen", "loopback (the default), or all for every network interface.")
    flags.add_switch("keep_serving", "Do not exit when the learner is done.")
    flags.add_metrics_port()


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    config = flags.load_config()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Snapshots use TensorFlow, which would claim them.
    port = flags.port or str(_DEFAULT_PORT)
    if not port.isdecimal() or len(port) > 5:
        raise ConfigError(f"--port must be a number from 0 to 65535, but it is {port!r}.")
    run_dir = flags.folder() if flags.run_dir else None
    if run_dir is None:
        _log.warning("There is no --run_dir, so replay will not be saved.")
    listen, metrics = flags.listen or "loopback", flags.metrics()
    with (
        Server(spec_for(config), port=int(port), run_dir=run_dir, listen=listen) as server,
        prometheus.serving(metrics, server.figures),
    ):
        for_one_run = config.agent is not None and not flags.keep_serving
        server.serve(stop, until_done=for_one_run, grace_seconds=20.0 if stop.supervised else 3.0)
    return 0


COMMAND = cli.Command("Runs a replay server with the config's tables.", _define, _run)
