"""Takes readers' new priorities and questions, keeps the store's sums right, and saves them all.

It has a thread and an inbox of its own, so that a reader never waits behind the writers' rows.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sluice_client.errors import DataError
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks, priority_exchange
from sluice_client.wire.priority_exchange import Question
from sluice_core.once_log import OnceLog

from ..ingest.inbox import Inbox
from .step_priorities import StepPriorities

_IDLE_SECONDS = 0.1
_REPLY_SECONDS = 2.0  # For so long a reader's latest reply is published again with the others'.
_SAVE_SECONDS = 10.0
_MOST_SHARE_OF_TIME_FOR_SAVING = 1 / 20


class _Published(NamedTuple):
    reply: bytes
    at: float


class PriorityService:
    """Serves the priorities of one buffer. The thread that calls `run` owns it.

    Args:
        priorities: The buffer's priorities, which ingest's thread shares.
        connection: To this server's own Reverb, for that buffer.
        folder: Where the priorities are saved. With None, they are not.
        give_sums: Has the store draw blocks by these priorities, by key, from when it returns.
    """

    def __init__(
        self,
        priorities: StepPriorities,
        connection: Connection,
        folder: Path | None,
        give_sums: Callable[[dict[int, float]], None],
    ) -> None:
        self._priorities = priorities
        self._give_sums = give_sums
        self._tables = connection.buffer_tables
        self._folder = folder
        self._stream = connection.open_inserts()  # It ends with the connection.
        self._replies: dict[int, _Published] = {}  # By reader.
        self._save_at = time.monotonic() + _SAVE_SECONDS
        self._once_log = OnceLog()

    def run(self, inbox: Inbox) -> None:
        """Waits until the inbox has ended, and every update in it is saved.

        Raises:
            SluiceError: The priorities cannot be written, or Reverb has failed.
        """
        while not inbox.ended:
            requests = inbox.take(timeout_seconds=_IDLE_SECONDS)
            questions = [question for question in map(self._receive, requests) if question.id]
            self._give_sums_to_store()  # A reader draws as soon as it has its reply.
            if questions:
                self._reply(questions)
            if time.monotonic() >= self._save_at:
                self._save()
        self._save()

    def _receive(self, request: bytes | DataError) -> Question:
        """Applies a request, and returns its question. A bad one is logged and dropped."""
        try:
            if isinstance(request, DataError):
                raise request
            updates, question = priority_exchange.decode_request(request)
        except DataError as error:
            self._once_log.warn("Dropped a request about priorities: %.1000s.", error)
            return priority_exchange.NO_QUESTION
        if len(updates.keys):
            self._priorities.update(updates)
        self._priorities.mark_starts(question, time.monotonic())
        return question

    def _give_sums_to_store(self) -> None:
        sums = self._priorities.take_new_sums()
        if sums:
            self._give_sums(sums)

    def _reply(self, questions: list[Question]) -> None:
        now = time.monotonic()
        self._replies = {
            reader: published
            for reader, published in self._replies.items()
            if now - published.at < _REPLY_SECONDS
        }
        for question in questions:
            reply = priority_exchange.encode_reply(question.id, self._priorities.answer(question))
            self._replies[question.reader] = _Published(reply, now)
        replies = [published.reply for published in self._replies.values()]
        self._stream.wait(timeout_seconds=0)  # It raises if the stream has broken.
        self._stream.send(chunks.bytes_request(self._tables.priority_replies, *replies))

    def _save(self) -> None:
        began = time.monotonic()
        if self._folder is not None:
            unsaved = self._priorities.take_unsaved()
            if unsaved is not None:
                unsaved.write(self._folder)
        took = time.monotonic() - began
        self._save_at = began + max(_SAVE_SECONDS, took / _MOST_SHARE_OF_TIME_FOR_SAVING)
