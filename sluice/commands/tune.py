"""`sluice tune`, which changes the flush interval of a live run's actors."""

import logging

from sluice import tuning
from sluice_client import arguments
from sluice_client.errors import ConfigError
from sluice_client.network.shards import Shards
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_client.wire.tuning import FlushInterval
from sluice_core.processes import cli, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest

_log = logging.getLogger("sluice")

_MOST_NAMES = 3


def _define(flags: Flags) -> None:
    flags.add_server_addresses()
    flags.add(
        "flush_interval",
        flag_types.count_or_auto,
        "The most calls batched into one flush, or auto.",
        allow_empty=False,
    )
    flags.add_switch("reset", "Give each actor the interval back that it was started with.")
    flags.add(
        "buffer",
        arguments.stored_name,
        f"The buffer whose writers to tune (default {TRAINING_TABLE}).",
        default=TRAINING_TABLE,
    )
    flags.add_count(
        "connect_timeout",
        "Whole seconds to wait for the server, and then for the actors (default 5).",
        default=5,
    )


def _run(flags: Flags, stop: StopRequest) -> int:
    interval = flags.flush_interval
    if flags.reset == (interval is not None):
        raise ConfigError("Give one of --flush_interval=N, --flush_interval=auto and --reset.")
    with Shards(flags.required("server_address"), flags.buffer, quiet=True) as shards:
        sent = tuning.set_flush_interval(shards, interval, flags.connect_timeout, stop)
        shown = "each actor's own again" if interval is None else interval
        print(f"The flush interval is {shown}.", flush=True)
        outcome = tuning.await_writers(shards, sent, flags.connect_timeout, stop)
    if outcome is None:
        _log.warning("The server has stopped answering, so no actor has confirmed it.")
    else:
        _report(outcome, interval)
    return 0


def _report(outcome: tuning.Outcome, interval: FlushInterval | None) -> None:
    total = len(outcome.following) + len(outcome.pending) + len(outcome.too_old)
    if total:
        print(f"Live actors that use it: {len(outcome.following)} of {total}. Later ones will too.")
    else:
        print("No actor is alive. Those that join will use it.")
    max_calls = min((report.max_calls for report in outcome.following), default=None)
    if isinstance(interval, int) and max_calls is not None and max_calls < interval:
        print(f"A message's size is limited, so actors flush after as few as {max_calls} calls.")
    if outcome.pending:
        _log.warning("Not confirmed yet by %s. See `sluice status`.", _listed(outcome.pending))
    if outcome.too_old:
        _log.warning(
            "Actors of release 0.1 keep their interval: %s. "
            "Upgrade them, or start them again with --flush_interval.",
            _listed(outcome.too_old),
        )


def _listed(names: list[str]) -> str:
    """The first few names. They come from other processes, so control characters are escaped."""
    listed = ", ".join(map(repr, names[:_MOST_NAMES]))
    others = len(names) - _MOST_NAMES
    return f"{listed} and {others} more" if others > 0 else listed


COMMAND = cli.Command(
    "Changes the flush interval of a live run's actors.", _define, _run, saves_at_stop=False
)
