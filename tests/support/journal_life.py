"""A short life of one buffer's journal and archive, in one thread and without a server.

The life has every kind of write: appending, archiving, eviction, both kinds of rewrite, and a
clear. A test breaks it off somewhere, and checks what a start then makes of the files.
"""

import collections
import contextlib
import dataclasses
import functools
import logging
from unittest import mock

import numpy as np

from replay_server.durability import journal_files
from replay_server.durability.journal import Journal
from replay_server.ingest.archiver import Archiver
from replay_server.ingest.pipeline import Pipeline
from replay_server.store import sizing
from replay_server.store.disk_store import DiskStore
from replay_server.store.interface import Plan
from sluice_client.wire import message
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_core.config import loader
from sluice_core.config.to_replay_spec import replay_spec
from tests.support import processes

_CAPACITY_STEPS = 64
_WRITERS = 2
_ROWS_IN_A_MESSAGE = 3
_MESSAGES_TO_A_SYNC = 4
_NOISE_BYTES = 700  # So that records straddle the disk's pages.
_LAYOUT = Layout("gymnasium", (Field(("n",), "int64"), Field(("noise",), "uint8", (_NOISE_BYTES,))))


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far a life has got. Messages are counted over all writers, which take turns.

    Attributes:
        storage: That of the latest start.
        sequence_length: That of the latest start.
        sent: The messages that the writers have begun to send.
        durable: Those that were reported durable, which the writers no longer have.
        cleared: Those whose rows a clear has removed.
        is_clearing: Whether a clear is under way, which may or may not remove all the others.
    """

    storage: str = "memory"
    sequence_length: int = 2
    sent: int = 0
    durable: int = 0
    cleared: int = 0
    is_clearing: bool = False


class Life:
    """Writes a journal in a run folder.

    Attributes:
        progress: How far it has got.
    """

    def __init__(self, run_dir):
        self.progress = Progress()
        self._run_dir = run_dir

    def live(self):
        """Goes through the whole life."""
        with self._start(storage="memory") as pipeline:
            self._write(pipeline, messages=28)
        with self._start(storage="disk") as pipeline:
            self._write(pipeline, messages=14)
        with self._start(sequence_length=3) as pipeline:
            self._write(pipeline, messages=7)
            self._clear(pipeline)
            self._write(pipeline, messages=7)
        with self._start(storage="memory") as pipeline:
            self._write(pipeline, messages=24)
            self._clear(pipeline)

    def _start(self, **settings):
        self._advance(**settings)
        return started(self._run_dir, self.progress)

    def _write(self, pipeline, messages):
        for _ in range(messages):
            self._advance(sent=self.progress.sent + 1)
            pipeline.receive(_message(self.progress.sent - 1), now=0)
            if self.progress.sent % _MESSAGES_TO_A_SYNC == 0:
                pipeline.sync(now=0)
                self._advance(durable=self.progress.sent)

    def _clear(self, pipeline):
        self._advance(is_clearing=True)
        pipeline.clear(now=0)
        self._advance(is_clearing=False, cleared=self.progress.sent)

    def _advance(self, **changes):
        self.progress = dataclasses.replace(self.progress, **changes)


@contextlib.contextmanager
def started(run_dir, progress):
    """Restores the journal with the settings of `progress`, and yields its pipeline."""
    buffer = _buffer(progress.storage, progress.sequence_length)
    with Journal(run_dir / "replay" / journal_files.FOLDER, _CAPACITY_STEPS) as journal:
        if progress.storage == "disk":
            store = DiskStore(mock.MagicMock(), buffer, journal.archive, priorities=None)
            archiver = Archiver(store, journal, _CAPACITY_STEPS)
        else:
            store = _NoStore(buffer)
            archiver = None
        pipeline = Pipeline(store, journal, layout=_LAYOUT, silence_seconds=10, archiver=archiver)
        pipeline.restore(now=0)
        yield pipeline


def check_recovery(run_dir, progress):
    """Starts on a life's files, has the writers send what they still hold, and checks every row."""
    with _warnings() as warnings, started(run_dir, progress) as pipeline:
        for position in range(progress.durable, progress.sent):
            pipeline.receive(_message(position), now=0)
        pipeline.sync(now=0)
    assert not [text for text in warnings if "damaged" in text], warnings
    assert pipeline.total_steps == progress.sent * _ROWS_IN_A_MESSAGE, "steps are miscounted"
    saved = collections.defaultdict(list)
    for rows in processes.journaled(run_dir):
        saved[rows.header.writer] += rows.columns["n"].ravel().tolist()
    if progress.is_clearing and not saved:
        return
    written = collections.defaultdict(list)
    for position in range(progress.cleared, progress.sent):
        writer, _, numbers = _rows_of(position)
        written[writer] += numbers
    for writer, numbers in saved.items():
        assert numbers == written[writer][-len(numbers) :], f"writer {writer} has {numbers}"
    least_rows = min(sum(map(len, written.values())), _CAPACITY_STEPS)
    assert sum(map(len, saved.values())) >= least_rows, "rows are lost"


class _NoStore:
    """Stands in for the store in memory, which saves nothing."""

    can_replace_blocks = True
    keeps_order = False
    unread_steps = 0

    def __init__(self, buffer):
        self._buffer = buffer

    def plan(self, layout):
        return Plan(sizing.plan_blocks(self._buffer, layout), open_block_bytes=1 << 20)

    def put(self, block):
        pass

    def clear(self):
        pass


@functools.cache
def _buffer(storage, sequence_length):
    replay = {
        "storage": storage,
        "sequence_length": sequence_length,
        "capacity_steps": _CAPACITY_STEPS,
        "block_length": 2,
        "check_disk": False,
    }
    return replay_spec(loader.load({"replay": replay}), layout=None).buffer


def _rows_of(position):
    """The writer, the sequence number and the rows' numbers of a message."""
    earlier_messages, writer = divmod(position, _WRITERS)
    first = earlier_messages * _ROWS_IN_A_MESSAGE
    return writer + 1, earlier_messages + 1, list(range(first, first + _ROWS_IN_A_MESSAGE))


@functools.cache
def _message(position):
    writer, sequence_number, numbers = _rows_of(position)
    header = message.Header(
        writer=writer,
        name="test",
        sequence_number=sequence_number,
        steps=numbers[-1] + 1,
        calls=len(numbers),
        first_rows=(numbers[0],),
        layout=message.encode_layout(_LAYOUT),
    )
    kinds = bytes([RowKind.STEP] * len(numbers))
    noise = np.random.default_rng(position).bytes(len(numbers) * _NOISE_BYTES)
    return message.encode(header, [kinds, np.int64(numbers).tobytes(), noise])


@contextlib.contextmanager
def _warnings():
    texts = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: texts.append(record.getMessage())
    logging.getLogger("sluice").addHandler(handler)
    try:
        yield texts
    finally:
        logging.getLogger("sluice").removeHandler(handler)
