"""Gets a reader permission to sample from a buffer that keeps to a `samples_per_insert`."""

import threading
from collections.abc import Callable

from sluice_client.network import asking, control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait
from sluice_client.wire import commands

# A reader asks for several batches at once, to spare round trips, but leaves enough for others.
_MOST_BATCHES_AT_ONCE = 32
_MOST_SHARE_OF_SLACK = 1 / 8


class SampleAllowance:
    """Counts the sequences that the servers have allowed one reader, and that it has not taken.

    Any thread may call any method. `_lock` guards the count, and is not held while asking. Threads
    that race can overdraw it by a batch each, which the next request then pays for.

    Args:
        shards: The servers of the buffer.
        begin_wait: Begins the wait for one answer.
    """

    def __init__(self, shards: Shards, begin_wait: Callable[[], Wait]) -> None:
        self._shards = shards
        self._begin_wait = begin_wait
        self._sequences = 0
        self._lock = threading.Lock()

    def covers(self, count: int) -> bool:
        """Whether the reader may take so many sequences without asking."""
        return self._sequences >= count

    def request(self, count: int) -> bool:
        """Asks the shards in turn until it covers `count`, and returns whether it then does.

        It blocks for their answers, but not for writers. Raises `Unavailable` if none answers.
        """
        self._shards.each(lambda shard: self._request_from(shard, count))
        return self.covers(count)

    def report_no_sequences(self) -> None:
        """Has the shards that are holding writers back let them go on, or both sides would wait.

        It blocks and raises as `request` does.
        """
        self._shards.each(self._report_to)

    def spend(self, count: int) -> None:
        """Notes that the reader has taken so many sequences."""
        with self._lock:
            self._sequences -= count

    def _report_to(self, shard: Connection) -> None:
        state = control.read_server(shard)
        if state is not None and state.flow.room_steps == 0:
            report = commands.ReportNoSequences(commands.new_id())
            asking.ask_buffer_once(shard, report, self._begin_wait())

    def _request_from(self, shard: Connection, count: int) -> None:
        missing = count - self._sequences
        state = control.read_server(shard) if missing > 0 else None
        if state is None or not state.flow.has_samples:
            return
        share = (state.flow.slack_samples or 0) * _MOST_SHARE_OF_SLACK
        most = max(int(min(share, _MOST_BATCHES_AT_ONCE * count)), missing)
        request = commands.RequestSamples(commands.new_id(), least=missing, most=most)
        granted = asking.ask_buffer_once(shard, request, self._begin_wait())
        with self._lock:
            self._sequences += int(granted)
