"""Sets the flush interval on a buffer's shards, and finds out which of its writers follow."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from sluice_client.errors import ConfigError, Unavailable, WaitTimeout
from sluice_client.network import asking, control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire import commands
from sluice_client.wire.state import WriterState, live_writers_of
from sluice_client.wire.tables import buffers_among
from sluice_client.wire.tuning import FlushInterval, FlushReport, Tuning, newest

_log = logging.getLogger("sluice")

_POLL_SECONDS = 0.05


class Outcome(NamedTuple):
    """What the live writers have made of a tuning.

    Attributes:
        following: The report of each writer that has applied it.
        pending: The names of those that have not said so yet.
        too_old: The names of those of release 0.1, which never will.
    """

    following: list[FlushReport]
    pending: list[str]
    too_old: list[str]


def set_flush_interval(
    shards: Shards, interval: FlushInterval | None, timeout_seconds: float, stop: threading.Event
) -> Tuning:
    """Blocks until each shard that is serving has the interval, and warns of any other shard.

    None gives each writer the interval back that it was started with.

    Raises:
        ConfigError: A server is too old, or lacks the buffer. No shard has then been changed.
        WaitTimeout: No shard answered in time, or one that did has not confirmed the interval.
    """
    _refuse_plain_tables(shards, timeout_seconds, stop)
    states = control.await_shards(shards, timeout_seconds, stop)
    for shard, state in states.items():
        if state.tuning is None:
            raise ConfigError(
                f"The server at {shard.address} is of release 0.1, which cannot be tuned. "
                "Upgrade it, or start the actors again with --flush_interval."
            )
    current = newest(state.tuning for state in states.values())
    tuning = current.followed_by(interval, time.time())
    for shard in shards.connections:
        if shard in states:
            _send(shard, tuning, timeout_seconds, stop)
        else:
            _log.warning(
                "The shard at %s is not serving. The learner tunes it when it is back. "
                "Without a learner, run this again then.",
                shard.address,
            )
    return tuning


def await_writers(
    shards: Shards, tuning: Tuning, timeout_seconds: float, stop: threading.Event
) -> Outcome | None:
    """Blocks until every live writer that can has applied the tuning, or the time is up.

    Returns None if no server has answered in that time.
    """
    wait = Wait("the actors to take the interval", timeout_seconds=timeout_seconds, stop=stop)
    outcome = None
    with contextlib.suppress(WaitTimeout):
        while outcome is None or outcome.pending:
            wait.pause(_POLL_SECONDS)
            with contextlib.suppress(Unavailable):
                states = filter(None, shards.each(control.read_server).values())
                outcome = outcome_of(tuning, live_writers_of(states).values())
    return outcome


def outcome_of(tuning: Tuning, writers: Iterable[WriterState]) -> Outcome:
    """Sorts writers by what their latest figures say of a tuning."""
    outcome = Outcome(following=[], pending=[], too_old=[])
    for writer in writers:
        report = FlushReport.from_stats(writer.stats)
        if report is None and writer.stats:
            outcome.too_old.append(writer.name)
        elif report is None or report.revision < tuning.revision:
            outcome.pending.append(writer.name)
        else:
            outcome.following.append(report)
    return outcome


def _refuse_plain_tables(shards: Shards, timeout_seconds: float, stop: threading.Event) -> None:
    wait = server_wait(shards.address, timeout_seconds, stop)
    for shard, tables in retry(lambda: shards.each(Connection.tables), wait).items():
        if not buffers_among(tables):
            raise ConfigError(
                f"The server at {shard.address} has only plain Reverb tables, whose writers cannot "
                "be tuned. Give their FlushingObserver another flush_interval."
            )


def _send(shard: Connection, tuning: Tuning, timeout_seconds: float, stop: threading.Event) -> None:
    wait = Wait(
        f"the server at {shard.address} to take the interval",
        timeout_seconds=timeout_seconds,
        stop=stop,
        advice="It may still do so: see `sluice status`, or allow longer with --connect_timeout.",
    )
    asking.ask_buffer(shard, commands.Tune(commands.new_id(), tuning), wait)
