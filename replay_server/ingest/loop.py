"""The ingest thread's loop, which decides when to receive, when to save and when to publish."""

import time

from sluice_client.errors import DataError
from sluice_client.wire import commands, priorities
from sluice_client.wire.message import decode_layout
from sluice_client.wire.state import ServerState
from sluice_client.wire.tuning import Tuning, newest

from .. import process_memory
from ..store.interface import Store
from .flow_control import FlowControl
from .inbox import Inbox
from .pipeline import Pipeline
from .publisher import Publisher

_PUBLISH_SECONDS = 0.1
_SYNC_SECONDS = 1.0
# Rows do not wait longer than this for their blocks to fill, unless cutting them takes long.
_SHOW_ROWS_SECONDS = 0.2
_MOST_SHARE_OF_TIME_FOR_SHOWING = 1 / 20
# A server may have dozens of buffers, so one that nobody has used for a while publishes less often.
_IDLE_AFTER_SECONDS = 3.0
_IDLE_PUBLISH_SECONDS = 2.0
_RELEASE_SECONDS = 5.0  # Between two returns of freed memory to the system.
# Time for which this process stood still must not count as silence of the writers.
_MOST_SECONDS_COUNTED_PER_PASS = 0.5
# Writers of large messages send more only when they see the last ones stored.
_LONG_PASS_SECONDS = 0.25
_LONGEST_REFUSAL = 1000  # In characters. Every state that lists the answer carries it.


class IngestLoop:
    """Feeds the inbox's messages to the pipeline, and publishes the server's state after them.

    Making one waits until the journal has been restored and clients can read the first state. From
    then on, the thread that calls `run` owns the parts that it was given. Other threads may only
    read `state` and set `stopping`.

    Attributes:
        state: The state that was last published. It is replaced whole, and never changed.
        stopping: Set it to tell clients that the server is about to close.
    """

    def __init__(
        self, pipeline: Pipeline, store: Store, flow: FlowControl, publisher: Publisher
    ) -> None:
        self.stopping = False
        self._pipeline = pipeline
        self._store = store
        self._flow = flow
        self._publisher = publisher
        self._answers = commands.Answers()
        self._tuning = Tuning()
        self._now = 0.0  # The seconds for which the loop has run.
        self._published_at = 0.0
        self._received_at = -_IDLE_AFTER_SECONDS
        self._released_at = 0.0
        self._show_rows_at = 0.0  # By the clock.
        pipeline.restore(self._now)
        store.finish_restoring()
        store.commit()
        flow.start(stored_steps=max(store.table_steps.values()))
        self.state: ServerState = publisher.publish(self._answers, self._tuning, stopping=False)
        publisher.wait_until_delivered()

    def run(self, inbox: Inbox) -> None:
        """Waits until the inbox has ended and all that was in it is saved.

        Raises:
            SluiceError: The journal cannot be written, or Reverb has failed.
        """
        while not inbox.ended:
            self._receive_from(inbox)
            interval = _IDLE_PUBLISH_SECONDS if self._is_idle() else _PUBLISH_SECONDS
            is_due = self._now - self._published_at >= interval
            if is_due or self._pipeline.publish_soon:
                self._pipeline.check_timeouts(self._now)
                if self._now - self._pipeline.synced_at >= _SYNC_SECONDS:
                    self._save(final=False)
                self._publish()
                self._release_memory_if_due()
        if self._store.must_see_every_row:
            self._pipeline.make_all_available()
        self._save(final=True)
        self._publish()
        self._publisher.wait_until_delivered()

    def _is_idle(self) -> bool:
        """Whether the state can hardly change until another item comes."""
        state = self.state
        if state.live_writers or self.stopping:
            return False
        has_rows = any(state.table_steps.values())
        has_rows_that_readers_remove = has_rows and not self._store.can_replace_blocks
        is_quiet = self._now - self._received_at >= _IDLE_AFTER_SECONDS
        return is_quiet and not has_rows_that_readers_remove

    def _receive_from(self, inbox: Inbox) -> None:
        began = time.monotonic()
        publish_at = began + _LONG_PASS_SECONDS
        for item in inbox.take(timeout_seconds=_PUBLISH_SECONDS):
            self._received_at = self._now
            if isinstance(item, DataError):
                self._pipeline.drop(item)
            elif priorities.is_update(item):
                self._pipeline.receive_priorities(item)
            elif commands.is_command(item):
                self._receive_command(item)
            else:
                self._receive_message(item)
            if time.monotonic() >= publish_at:
                self._publish()
                publish_at = time.monotonic() + _LONG_PASS_SECONDS
        self._now += min(time.monotonic() - began, _MOST_SECONDS_COUNTED_PER_PASS)

    def _receive_message(self, data: bytes) -> None:
        steps_before = self._pipeline.accepted_steps
        self._pipeline.receive(data, self._now)
        self._flow.record_steps(self._pipeline.accepted_steps - steps_before)
        if self.state.flow.room_steps is not None:  # Its writer may be waiting to see it stored.
            self._pipeline.publish_soon = True

    def _receive_command(self, data: bytes) -> None:
        try:
            command = commands.decode(data)
        except DataError as error:
            self._pipeline.drop(error)
            return
        if command.id not in self._answers.latest:  # Its client may have sent it twice.
            self._answers = self._answers.with_answer(command.id, self._carry_out(command))
        self._pipeline.publish_soon = True

    def _carry_out(self, command: commands.Command) -> commands.Answer:
        match command:
            case commands.RequestSamples():
                return self._flow.grant_samples(command.least, command.most)
            case commands.PutBack():
                return self._put_back(command)
            case commands.ProposeLayout():
                return self._take_layout(command)
            case commands.ReportNoSequences():
                self._flow.record_no_sequences()
            case commands.Tune():
                self._tuning = newest([self._tuning, command.tuning])
            case commands.Clear():
                self._pipeline.clear(self._now)
                self._flow.start(stored_steps=0)
        return 0

    def _take_layout(self, command: commands.ProposeLayout) -> commands.Answer:
        try:
            self._pipeline.take_layout(decode_layout(bytes(command.layout)))
        except (ValueError, RecursionError) as error:
            return str(error)[:_LONGEST_REFUSAL]
        return 0

    def _put_back(self, command: commands.PutBack) -> int:
        if not self._store.put_back(command):
            return 0
        self._save(final=False)
        return 1

    def _release_memory_if_due(self) -> None:
        # Reverb frees evicted blocks and delivered messages a little after a writer's rows go.
        may_have_freed = self._released_at <= self._pipeline.freed_at + _RELEASE_SECONDS
        if may_have_freed and self._now - self._released_at >= _RELEASE_SECONDS:
            self._released_at = self._now
            process_memory.release_free_pages()

    def _save(self, *, final: bool) -> None:
        self._pipeline.sync(self._now)
        self._store.save(final=final)

    def _show_new_rows_if_due(self) -> None:
        """Stores partial blocks, which fuller ones replace, so that readers soon see every row."""
        began = time.monotonic()
        if began >= self._show_rows_at:
            self._pipeline.make_all_available()
            took = time.monotonic() - began
            pause = max(_SHOW_ROWS_SECONDS, took / _MOST_SHARE_OF_TIME_FOR_SHOWING)
            self._show_rows_at = began + pause

    def _publish(self) -> None:
        if self._flow.state().room_steps == 0:  # Writers wait for readers, who may need these rows.
            self._pipeline.make_all_available()
        elif self._store.can_replace_blocks:
            self._show_new_rows_if_due()
        self.state = self._publisher.publish(self._answers, self._tuning, stopping=self.stopping)
        self._published_at = self._now
        self._pipeline.publish_soon = False
        live_writers = self.state.live_writers.values()
        self._pipeline.episode_log.live_envs = sum(writer.envs for writer in live_writers)
