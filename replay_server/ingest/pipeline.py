"""From messages to blocks: drop duplicates, check, journal, cut, insert, and report."""

import collections
import logging
import secrets
import time

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire import message as messages
from sluice_client.wire import priorities
from sluice_client.wire.episodes import LogHeader
from sluice_client.wire.layout import Layout, RowKind, first_not_finite
from sluice_client.wire.message import Header, Message
from sluice_client.wire.state import ServerState, WriterState
from sluice_client.wire.tables import EPISODE_LOG, SERVER_STATE
from sluice_core.replay_spec import BufferSpec, ReplaySpec
from sluice_core.runs.run_folder import RESUME_FIX

from ..durability.journal import Journal
from ..durability.journal_files import Marks
from ..store import memory
from ..store.cutter import Cutter
from ..store.memory_store import MemoryStore
from .episode_log import EpisodeLog
from .inbox import Inbox

_log = logging.getLogger("sluice")

_TICK_SECONDS = 0.1
_SYNC_SECONDS = 1.0
_FORGET_SECONDS = 3600.0  # How long a silent writer's context rows are kept for its return.


class Ingest:
    """Runs in one thread. Other threads may only read `state` and set `stopping`."""

    def __init__(
        self,
        spec: ReplaySpec,
        buffer: BufferSpec,
        run_id: str,
        tables: MemoryStore,
        journal: Journal | None,
    ) -> None:
        self.stopping = False
        self._buffer = buffer
        self._run_id = run_id
        self._settings = spec.published_settings
        self._server_id = secrets.randbits(62)
        self._tables = tables
        self._journal = journal
        self._cutter: Cutter | None = None
        self._writers: dict[int, WriterState] = collections.defaultdict(WriterState)
        self._heard: dict[int, float] = {}  # When each recent writer last spoke, by `_clock`.
        self._clock = 0.0
        self._synced_at = self._published_at = 0.0
        self._urgent = False  # A writer is waiting to hear about its message.
        self._total_steps = self._durable_steps = self._dropped = 0
        self._episodes = EpisodeLog()
        self._events_published = 0
        if spec.layout is not None:
            self._cutter_for(spec.layout)
        if journal is not None:
            self._restore(journal)
        self._publish()

    def run(self, inbox: Inbox) -> None:
        """Returns once the inbox has ended and all that was in it is saved."""
        while not inbox.ended:
            began = time.monotonic()
            for data in inbox.messages(_TICK_SECONDS):
                self._receive(data)
            # Time for which this process stood still is not silence of the writers.
            self._clock += min(time.monotonic() - began, 0.5)
            if self._urgent or self._clock - self._published_at >= _TICK_SECONDS:
                self._notice_silence()
                if self._clock - self._synced_at >= _SYNC_SECONDS:
                    self._sync()
                    self._tables.save_priorities()
                self._publish()
        self._sync()
        self._tables.save_priorities(now=True)
        self._publish()
        self._tables.commit()

    def _receive(self, data: bytes | DataError) -> None:
        header = None
        try:
            if isinstance(data, DataError):
                raise data
            if priorities.is_update(data):
                self._tables.prioritize(priorities.decode(data))
                return
            header = messages.decode_header(data)
            writer = self._writers[header.writer]
            self._heard[header.writer] = self._clock
            self._urgent |= header.make_available or header.closed or not writer.alive
            writer.name, writer.envs = header.name, len(header.first_rows)
            writer.alive = not (header.closed or header.imported) and writer.problem is None
            writer.stats = (header.stats or writer.stats) if writer.alive else {}
            # A writer sends in order, from its oldest message that is not durable. So a number
            # that jumps ahead skips only messages that nobody has any more.
            if 0 < header.sequence <= writer.sequence:
                return
            message = self._checked(data, header)
        except (DataError, ConfigError) as error:
            self._drop(header, error)
            return
        if self._journal is not None and header.sequence:
            self._journal.append(data, message.steps)
        self._apply(message)
        if not header.imported:
            self._episodes.add(message)
        if header.closed:
            self._episodes.abandon(header.writer)
            self._forget(header.writer)
            self._sync()
        elif header.make_available:
            self._cut(header.writer)

    def _checked(self, data: bytes, header: Header) -> Message:
        message = messages.decode(data, header)
        if header.calls and not header.sequence:
            raise DataError("it has rows but no sequence number")
        expected = self._cutter_for(message.layout).blocks.layout
        if message.layout != expected and (difference := message.layout.difference(expected)):
            raise DataError(difference)
        found = first_not_finite(message.layout.fields, message.columns, outer_rank=2)
        if found is not None and (message.kinds[found[1]] < RowKind.IDLE.value).any():
            raise DataError(f"{found[0]} is not finite")
        return message

    def _cutter_for(self, layout: Layout) -> Cutter:
        """A server whose config has no agent takes the layout of its first message."""
        if self._cutter is None:
            blocks = memory.plan_blocks(self._buffer, layout)
            self._cutter = Cutter(blocks, self._tables.put, replaceable=self._tables.replaceable)
        return self._cutter

    def _apply(self, message: Message) -> None:
        header = message.header
        writer = self._writers[header.writer]
        self._cutter_for(message.layout).add(message)
        if not header.imported:
            self._total_steps += max(header.steps - writer.steps, 0)
            writer.steps = max(writer.steps, header.steps)
        writer.sequence = max(writer.sequence, header.sequence)
        writer.has_open_blocks |= header.calls > 0
        if self._journal is None:
            writer.durable = writer.sequence

    def _drop(self, header: Header | None, error: Exception) -> None:
        self._dropped += 1
        if header is not None:
            writer = self._writers[header.writer]
            writer.problem, writer.alive, self._urgent = str(error), False, True
            self._episodes.abandon(header.writer)
            self._cut(header.writer)
        if self._dropped <= 10 or self._dropped.bit_count() == 1:
            sender = "an unknown writer" if header is None else repr(header.name)
            _log.error("Dropped a message from %s (%d so far): %s.", sender, self._dropped, error)

    def _cut(self, writer: int) -> None:
        if self._cutter is not None:
            self._cutter.cut(writer)
        self._writers[writer].has_open_blocks = False

    def _forget(self, writer: int) -> None:
        if self._cutter is not None:
            self._cutter.forget(writer)
        self._writers[writer].has_open_blocks = False

    def _notice_silence(self) -> None:
        for writer_id, heard in list(self._heard.items()):
            writer, silence = self._writers[writer_id], self._clock - heard
            writer.silent_seconds = round(silence, 2)
            if writer.alive and silence > self._buffer.silence_seconds:
                _log.warning("%s has been silent for %.0f s. Going on without it.",
                             writer.name, silence)  # fmt: skip
                writer.alive, writer.stats = False, {}
                self._episodes.abandon(writer_id)
                self._cut(writer_id)
            elif not writer.alive and silence > _FORGET_SECONDS:
                self._forget(writer_id)
                del self._heard[writer_id]

    def _restore(self, journal: Journal) -> None:
        for data in journal.restore():
            message = messages.decode(data)
            header = message.header
            expected = self._cutter_for(message.layout).blocks.layout
            if message.layout != expected and (
                difference := expected.difference(message.layout, "in the journal")
            ):
                raise ConfigError(f"The saved replay is another run's: {difference}. {RESUME_FIX}")
            if header.sequence > self._writers[header.writer].sequence:
                self._apply(message)
                self._heard[header.writer] = self._clock
            if header.closed:
                self._forget(header.writer)
                self._heard.pop(header.writer, None)
        for writer_id, (sequence, steps) in journal.marks.items():
            writer = self._writers[writer_id]
            writer.sequence, writer.steps = max(writer.sequence, sequence), max(writer.steps, steps)
        for writer_id in self._heard:
            self._cut(writer_id)
        self._total_steps = sum(writer.steps for writer in self._writers.values())
        self._sync()

    def _sync(self) -> None:
        self._synced_at = self._clock
        if self._journal is not None:
            marks: Marks = {
                k: (w.sequence, w.steps) for k, w in self._writers.items() if w.sequence
            }
            self._journal.sync(marks)
            self._durable_steps = self._total_steps
            for writer in self._writers.values():
                writer.durable = writer.sequence

    def _publish(self) -> None:
        if self._episodes.event_count > self._events_published:
            # Before the commit, so that the log is there by the time that a state counts it.
            self._events_published = self._episodes.event_count
            first_event, events = self._episodes.latest()
            header = LogHeader(server_id=self._server_id, first_event=first_event)
            self._tables.publish(EPISODE_LOG, msgspec.json.encode(header), events)
        self._tables.commit()
        self.state = ServerState(
            run_id=self._run_id,
            server_id=self._server_id,
            settings=self._settings,
            blocks=None if self._cutter is None else self._cutter.blocks,
            longest_sequence=self._buffer.longest_sequence,
            read_once=self._buffer.read_once,
            prioritized=self._buffer.prioritized,
            capacity_steps=self._buffer.capacity_steps,
            table_steps=self._tables.table_steps,
            table_bytes=self._tables.table_bytes,
            memory_bytes=memory.resident_bytes(),
            total_steps=self._total_steps,
            durable_steps=self._durable_steps,
            writers={k: msgspec.structs.replace(self._writers[k]) for k in self._heard},
            episode_events=self._episodes.event_count,
            stopping=self.stopping,
        )
        self._tables.publish(SERVER_STATE, msgspec.json.encode(self.state))
        self._episodes.live_envs = sum(actor.envs for actor in self.state.actors.values())
        self._published_at, self._urgent = self._clock, False
