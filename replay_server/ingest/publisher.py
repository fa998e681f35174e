"""Publishes the server's state and its episode log, in one-item tables that clients poll."""

import secrets

import msgspec

from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait
from sluice_client.wire import chunks
from sluice_client.wire.commands import Answers
from sluice_client.wire.episodes import LogHeader
from sluice_client.wire.message import PACKED_VERSION
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import tables_of
from sluice_client.wire.tuning import Tuning
from sluice_core.replay_spec import BufferSpec

from .. import process_memory
from ..store.interface import Store
from .flow_control import FlowControl
from .pipeline import Pipeline

_SERVER_ID_BITS = 62


class Publisher:
    """Tells clients what the pipeline has done. It belongs to the thread that runs the pipeline.

    A published state never runs ahead of the tables: all that it counts can already be read.

    Args:
        stream: Carries inserts to this server's own tables. The store sends its blocks through the
            same stream, from the same thread, so a wait on it covers what both have sent.
        pipeline: The pipeline to report on.
        store: That pipeline's store.
        flow: Says when its clients must wait.
        buffer: The buffer that the store holds.
        run_id: The identity of the run folder, or "" without one.
        settings: Text that clients compare with their own settings.
    """

    def __init__(
        self,
        stream: InsertStream,
        pipeline: Pipeline,
        store: Store,
        flow: FlowControl,
        buffer: BufferSpec,
        *,
        run_id: str,
        settings: dict[str, str],
    ) -> None:
        self._stream = stream
        self._pipeline = pipeline
        self._store = store
        self._flow = flow
        self._buffer = buffer
        self._tables = tables_of(buffer.name)
        self._run_id = run_id
        self._settings = settings
        self._server_id = secrets.randbits(_SERVER_ID_BITS)
        self._published_events = 0

    def publish(self, answers: Answers, tuning: Tuning, *, stopping: bool) -> ServerState:
        """Waits until readers can have all that was stored, then sends the state and returns it.

        Args:
            answers: The answers to clients' commands.
            tuning: What the buffer's writers are to use in place of their own settings.
            stopping: Whether to tell clients that the server is about to close.
        """
        self._send_episode_log()
        self._store.commit()
        self.wait_until_delivered()  # The episode log, and any blocks, arrive before the state.
        state = self._state(answers, tuning, stopping=stopping)
        self._stream.send(chunks.bytes_request(self._tables.state, msgspec.json.encode(state)))
        return state

    def wait_until_delivered(self) -> None:
        """Waits until the tables hold all that has been sent."""
        self._stream.wait_until_confirmed(Wait("Reverb to take the server's state"))

    def _send_episode_log(self) -> None:
        episode_log = self._pipeline.episode_log
        if episode_log.event_count == self._published_events:
            return
        self._published_events = episode_log.event_count
        first_event, events = episode_log.latest()
        header = LogHeader(
            server_id=self._server_id, first_event=first_event, metrics=episode_log.metrics
        )
        table = self._tables.episode_log
        self._stream.send(chunks.bytes_request(table, msgspec.json.encode(header), events))

    def _state(self, answers: Answers, tuning: Tuning, *, stopping: bool) -> ServerState:
        return ServerState(
            run_id=self._run_id,
            server_id=self._server_id,
            settings=self._settings,
            block_format=self._pipeline.block_format,
            longest_sequence=self._buffer.longest_sequence,
            max_episode_steps=self._buffer.max_episode_steps,
            read_once=self._buffer.read_once,
            prioritized=self._buffer.prioritized,
            capacity_steps=self._buffer.capacity_steps,
            table_steps=self._store.table_steps,
            table_bytes=self._store.table_bytes,
            memory_bytes=process_memory.resident_bytes(),
            total_steps=self._pipeline.total_steps,
            durable_steps=self._pipeline.durable_steps,
            writers=self._pipeline.writer_states(),
            left_writers=self._pipeline.left_writers,
            episode_events=self._pipeline.episode_log.event_count,
            stopping=stopping,
            flow=self._flow.state(),
            contents=self._store.contents,
            answers=answers,
            message_version=PACKED_VERSION,
            tuning=tuning,
        )
