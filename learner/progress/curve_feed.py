"""Feeds the training curve from the servers' episode logs."""

from collections.abc import Callable, Mapping

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.wire.episodes import LogHeader
from sluice_client.wire.state import ServerState
from sluice_core.once_log import OnceLog

from . import curve
from .counters import Progress
from .episode_reader import EpisodeReader

ReadLog = Callable[[Connection], tuple[LogHeader, bytes] | None]


class CurveFeed:
    """Adds each server's cohorts of episodes to the curve as they complete.

    Args:
        progress: Holds the curve.
        servers: The servers' states when the learner starts. Cohorts that were complete by then
            are left out, and so are those of a later server when it is first seen.
        read_log: Fetches a server's episode log, or raises `Unavailable`.
    """

    def __init__(
        self, progress: Progress, servers: Mapping[Connection, ServerState], read_log: ReadLog
    ) -> None:
        self._progress = progress
        self._read_log = read_log
        self._readers = {shard: EpisodeReader(state) for shard, state in servers.items()}
        self._once_log = OnceLog()

    def update(self, servers: Mapping[Connection, ServerState]) -> None:
        """Brings the curve up to these states. Blocks to fetch each log that has new events."""
        for shard, state in servers.items():
            if state.cohorts:  # Only release 0.1 fills these, and it has no episode log.
                self._once_log.warn(
                    "A server runs Sluice 0.1, from which this learner gets no training curve, so "
                    "no stage with `at_return` will begin. Upgrade the server."
                )
            if shard not in self._readers:
                self._readers[shard] = EpisodeReader(state)
            reader = self._readers[shard]
            if not reader.is_behind(state):
                continue
            try:
                log = self._read_log(shard)
            except Unavailable:
                continue  # The next update tries again.
            if log is not None:
                for cohort in reader.read(state, *log):
                    curve.add(self._progress, cohort)
            if reader.missed_events:
                self._once_log.warn(
                    "Episodes end faster than the learner reads their results, so the training "
                    "curve leaves some out. Replay and training are not affected."
                )
