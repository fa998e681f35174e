"""Carries what `sluice tune` has set to every shard, and from one start of the run to the next."""

import contextlib
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from sluice_client.errors import Interrupted, Unavailable, WaitTimeout
from sluice_client.network import asking
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire import commands
from sluice_client.wire.state import ServerState, WriterState
from sluice_client.wire.tuning import FlushInterval, FlushReport, newest
from sluice_core.runs import saved_tuning

_ANSWER_SECONDS = 2.0


class TuningKeeper:
    """Saves the newest tuning that any server has, and gives it to the servers that lack it.

    Args:
        run_dir: The run folder, whose saved tuning it begins with.
        configured: The config's `actors.flush_interval`.
        stop: Ends a wait for a server.
    """

    def __init__(self, run_dir: Path, configured: FlushInterval, stop: threading.Event) -> None:
        self._run_dir = run_dir
        self._configured = configured
        self._stop = stop
        self._tuning = saved_tuning.resume(run_dir, configured)

    def update(self, servers: Mapping[Connection, ServerState]) -> None:
        """Takes the servers' latest states. Blocks for a moment for each server that is behind."""
        tuning = newest([self._tuning, *(state.tuning for state in servers.values())])
        if tuning != self._tuning:
            saved_tuning.save(self._run_dir, tuning, self._configured)
            self._tuning = tuning
        for shard, state in servers.items():
            if state.tuning is not None and state.tuning.revision < tuning.revision:
                self._pass_on(shard)

    def has_reached(self, actors: Iterable[WriterState]) -> bool:
        """Returns whether none of these actors reports an older tuning."""
        reports = (FlushReport.from_stats(actor.stats) for actor in actors)
        return all(report.revision >= self._tuning.revision for report in reports if report)

    def _pass_on(self, shard: Connection) -> None:
        wait = Wait(
            f"the server at {shard.address} to take the flush interval",
            timeout_seconds=_ANSWER_SECONDS,
            stop=self._stop,
        )
        with contextlib.suppress(Interrupted, Unavailable, WaitTimeout):  # `update` tries again.
            asking.ask_buffer_once(shard, commands.Tune(commands.new_id(), self._tuning), wait)
