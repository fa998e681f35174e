"""The command that runs a replay server: `sluice server`, or `python -m replay_server`."""

import logging
import os

from sluice_core.monitoring import prometheus
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stderr_filter import filtered_stderr
from sluice_core.processes.stopping import StopRequest

from .entry import check_installation, spec_for
from .saved_config import keep_config, usual_config
from .server import Server

_log = logging.getLogger("sluice")

_DEFAULT_PORT = 8008
# How long a server that is told to stop waits for its writers to flush and leave.
_GRACE_SECONDS = 3.0
_SUPERVISED_GRACE_SECONDS = 20.0


def _define(flags: Flags) -> None:
    config_flags.add_config(flags)
    flags.add(
        "run_dir",
        flag_types.absolute_path,
        "The run's folder. Replay is saved in its replay/ part.",
    )
    flags.add(
        "port",
        flag_types.port,
        f"The port to listen on (default {_DEFAULT_PORT}).",
        default=_DEFAULT_PORT,
    )
    flags.add(
        "listen",
        flag_types.one_of("loopback", "all"),
        "loopback (the default), or all for every network interface.",
        default="loopback",
    )
    flags.add_switch("keep_serving", "Do not exit when the learner is done.")
    flags.add_metrics_port()


def _run(flags: Flags, stop: StopRequest) -> int:
    if stop.supervised:  # The supervisor filters the output.
        _serve(flags, stop)
    else:
        with filtered_stderr():
            _serve(flags, stop)
    return 0


def _serve(flags: Flags, stop: StopRequest) -> None:
    config = config_flags.load_run_config(flags, flags.run_dir, usual_config(flags.run_dir))
    check_installation(config, has_run_dir=flags.run_dir is not None)
    # Snapshots use TensorFlow, which would claim the GPUs.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if flags.run_dir is None:
        _log.warning("There is no --run_dir, so replay will not be saved.")
    spec = spec_for(config)
    exits_with_learner = config.agent is not None and not flags.keep_serving
    grace_seconds = _SUPERVISED_GRACE_SECONDS if stop.supervised else _GRACE_SECONDS
    with (
        Server(spec, port=flags.port, run_dir=flags.run_dir, listen=flags.listen) as server,
        prometheus.serving(flags.metrics_port, server.figures),
    ):
        if flags.run_dir is not None:
            keep_config(flags.run_dir, config)
        server.serve(stop, until_done=exits_with_learner, grace_seconds=grace_seconds)
        if stop.is_set():
            # A server that has just restarted does not know of the actors that hold steps for it.
            # Its supervisor does, and confirms the stop when they have gone.
            stop.confirmed.wait(grace_seconds)


COMMAND = cli.Command("Runs a replay server. It needs no config.", _define, _run)
