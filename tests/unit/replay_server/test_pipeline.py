"""The stages together, with a store that needs no server."""

import numpy as np
import pytest

from replay_server.durability import journal_files, mark_files
from replay_server.durability.journal import Journal
from replay_server.durability.marks import PAGE_WRITERS, WriterMarks
from replay_server.ingest.liveness import EXPIRY_SECONDS
from replay_server.ingest.pipeline import Pipeline
from replay_server.store.interface import Plan
from sluice_client.errors import ConfigError
from sluice_client.wire import episodes, message
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.episodes import EventKind
from sluice_client.wire.layout import Field, Layout
from sluice_client.wire.message import Episode
from tests.support.wire_examples import block_priorities_of_release_0_1
from tests.unit.replay_server.samples import LAYOUT, encoded, header

OTHER_LAYOUT = Layout("gymnasium", (Field(("reward",), "float64"),))


class DictStore:
    """The part of `Store` that the pipeline uses. It keeps only which rows each block has."""

    can_replace_blocks = True
    keeps_order = False
    unread_steps = 0

    def __init__(self):
        self.blocks = {}
        self.priorities = {}

    def plan(self, layout):
        return Plan(BlockFormat(layout, context=1, length=4), open_block_bytes=100_000)

    def put(self, block):
        self.blocks.pop(block.replaces, None)
        self.blocks[block.id] = (block.rows.first, block.rows.last)

    def update_priorities(self, priorities):
        self.priorities |= priorities

    @property
    def rows(self):
        return list(self.blocks.values())


def started(journal=None, layout=LAYOUT):
    store = DictStore()
    pipeline = Pipeline(store, journal, layout=layout, silence_seconds=10)
    pipeline.restore(now=0)
    return pipeline, store


def numbered(sequence_number, **options):
    """Writer 1's message of this number, where every message has three steps."""
    first_rows = (3 * (sequence_number - 1),)
    return encoded(
        "sss",
        sequence_number=sequence_number,
        steps=3 * sequence_number,
        first_rows=first_rows,
        **options,
    )


def event_kinds(pipeline):
    _, packed = pipeline.episode_log.latest()
    return [event.kind for event in episodes.unpack(packed)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "journal"


def test_a_resent_message_is_journaled_stored_and_counted_once(folder):
    with Journal(folder, 1000) as journal:
        pipeline, store = started(journal)
        for sequence_number in (1, 2, 1, 2, 3):
            pipeline.receive(numbered(sequence_number), now=0)
        pipeline.receive(encoded("", steps=9), now=0)  # A heartbeat.
        pipeline.sync(now=0)
    assert store.rows == [(0, 3), (4, 7)]
    assert pipeline.total_steps == 9
    with Journal(folder, 1000) as journal:
        assert [saved.data for saved in journal.restore()] == [
            numbered(1),
            numbered(2),
            numbered(3),
        ]


def test_a_message_is_durable_only_once_the_journal_is_synced(folder):
    with Journal(folder, 1000) as journal:
        pipeline, _ = started(journal)
        pipeline.receive(numbered(1), now=0)
        assert (pipeline.writer_states()[1].durable, pipeline.durable_steps) == (0, 0)
        pipeline.sync(now=1)
        pipeline.receive(numbered(2), now=1)
        assert (pipeline.writer_states()[1].durable, pipeline.durable_steps) == (1, 3)


def test_without_a_journal_a_writer_may_forget_a_message_at_once():
    pipeline, _ = started()
    pipeline.receive(numbered(1), now=0)
    assert (pipeline.writer_states()[1].durable, pipeline.durable_steps) == (1, 0)


def test_a_writers_last_message_is_stored_and_synced_at_once(folder):
    with Journal(folder, 1000) as journal:
        pipeline, store = started(journal)
        pipeline.receive(numbered(1, closed=True), now=0)
    writer = pipeline.writer_states()[1]
    assert (writer.durable, writer.alive, writer.has_unavailable_rows) == (1, False, False)
    assert store.rows == [(0, 2)]
    assert event_kinds(pipeline) == [EventKind.ABANDONED]


@pytest.mark.parametrize(
    ("data", "is_waiting"),
    [
        (numbered(2), False),
        (numbered(2, make_available=True), True),
        (numbered(1, make_available=True), True),
        (numbered(2, closed=True), True),
        (numbered(2, reward=np.nan), True),
        (numbered(1, writer=2), True),
    ],
    ids=["usual", "make available", "resent", "closed", "dropped", "new writer"],
)
def test_the_state_is_published_early_only_for_a_writer_that_waits_for_it(data, is_waiting):
    pipeline, _ = started()
    pipeline.receive(numbered(1), now=0)
    pipeline.publish_soon = False
    pipeline.receive(data, now=0)
    assert pipeline.publish_soon == is_waiting


def test_a_writer_can_have_its_rows_stored_before_their_block_is_full():
    pipeline, store = started()
    pipeline.receive(numbered(1), now=0)
    assert store.rows == []
    pipeline.receive(numbered(2, make_available=True), now=0)
    assert store.rows == [(0, 3), (4, 5)]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (numbered(2, reward=np.inf), "reward is not finite"),
        (numbered(2)[:-1], "where its header promises"),
        (encoded("sss", sequence_number=0), "it has rows but no sequence number"),
        (encoded("." * (message.MAX_ROWS + 1), sequence_number=2), "rows, and the limit is"),
        (encoded("T", sequence_number=2, episodes=(Episode(0, 1.0, 1, 2**63),)), "64 bits"),
        (encoded(*["s"] * 200, sequence_number=2), "replay.open_blocks_mb is"),
    ],
    ids=["not finite", "truncated", "not numbered", "rows", "stage", "environments"],
)
def test_a_bad_message_is_not_journaled_and_its_writer_is_told_why(folder, data, problem):
    with Journal(folder, 1000) as journal:
        pipeline, store = started(journal)
        pipeline.receive(numbered(1), now=0)
        pipeline.receive(data, now=0)
        pipeline.sync(now=0)
    writer = pipeline.writer_states()[1]
    assert problem in writer.problem
    assert (writer.alive, writer.sequence_number) == (False, 1)
    assert store.rows == [(0, 2)]
    with Journal(folder, 1000) as journal:
        assert [saved.data for saved in journal.restore()] == [numbered(1)]


def test_rows_of_another_layout_are_dropped():
    pipeline, store = started(layout=OTHER_LAYOUT)
    pipeline.receive(numbered(1, make_available=True), now=0)
    assert "reward is float32" in pipeline.writer_states()[1].problem
    assert store.rows == []


def test_the_first_message_decides_a_layout_that_was_not_given():
    pipeline, _ = started(layout=None)
    assert pipeline.block_format is None
    pipeline.receive(numbered(1), now=0)
    assert pipeline.block_format.layout == LAYOUT


def test_rows_that_are_idle_or_withheld_need_not_be_finite():
    pipeline, _ = started()
    pipeline.receive(encoded(".x", sequence_number=1, reward=np.nan), now=0)
    assert pipeline.writer_states()[1].problem is None


def test_a_flood_of_bad_messages_is_logged_ever_less_often(caplog):
    pipeline, _ = started()
    for _ in range(100):
        pipeline.receive(b"junk", now=0)
    assert caplog.text.count("Dropped a message from an unknown writer") == 10 + len([16, 32, 64])


def test_an_episode_reaches_the_log_once_though_its_message_is_resent():
    pipeline, _ = started()
    result = Episode(env=0, total_reward=1.0, steps=2)
    for _ in range(2):
        pipeline.receive(encoded("rsT", sequence_number=1, steps=2, episodes=(result,)), now=0)
    assert event_kinds(pipeline) == [EventKind.BEGAN, EventKind.ENDED]


def test_imported_rows_are_stored_but_are_neither_steps_nor_episodes_of_the_run():
    pipeline, store = started()
    pipeline.receive(encoded("rsss", sequence_number=1, steps=3, imported=True), now=0)
    assert store.rows == [(0, 3)]
    assert (pipeline.total_steps, event_kinds(pipeline)) == (0, [])


def test_a_silent_writers_rows_are_stored_and_it_carries_on_if_it_returns(caplog):
    pipeline, store = started()
    pipeline.receive(numbered(1), now=0)
    pipeline.check_timeouts(now=11)
    assert store.rows == [(0, 2)]
    assert event_kinds(pipeline) == [EventKind.ABANDONED]
    assert "test has been silent for 11 s" in caplog.text
    pipeline.receive(numbered(2), now=12)
    assert store.rows == [(0, 3)]
    assert pipeline.writer_states()[1].alive


def test_an_expired_writer_carries_on_and_its_duplicates_are_still_dropped():
    pipeline, store = started()
    pipeline.receive(numbered(1), now=0)
    pipeline.check_timeouts(now=11)
    pipeline.check_timeouts(now=EXPIRY_SECONDS + 1)
    assert pipeline.writer_states() == {}
    pipeline.receive(numbered(1), now=EXPIRY_SECONDS + 2)
    pipeline.receive(numbered(2, make_available=True), now=EXPIRY_SECONDS + 2)
    assert store.rows == [(0, 3), (4, 5)]


def test_priorities_reach_the_store_unless_one_of_them_is_invalid(caplog):
    pipeline, store = started()
    pipeline.receive_priorities(block_priorities_of_release_0_1([5], [2.0]))
    pipeline.receive_priorities(block_priorities_of_release_0_1([5, 6], [3.0, -1.0]))
    assert store.priorities == {5: 2.0}
    assert "Dropped a message" in caplog.text


def journal_messages(folder, messages, capacity_steps=1000):
    with Journal(folder, capacity_steps) as journal:
        pipeline, _ = started(journal)
        for data in messages:
            pipeline.receive(data, now=0)
        pipeline.sync(now=0)


def test_a_restored_pipeline_has_every_row_and_carries_on_where_it_was(folder):
    journal_messages(folder, [numbered(1), numbered(2)])
    with Journal(folder, 1000) as journal:
        pipeline, store = started(journal)
        assert store.rows == [(0, 3), (4, 5)]
        assert (pipeline.writer_states()[1].durable, pipeline.durable_steps) == (2, 6)
        for sequence_number in (1, 2, 3):
            pipeline.receive(numbered(sequence_number), now=0)
    assert store.rows == [(0, 3), (4, 7)]
    assert pipeline.total_steps == 9


def test_a_writer_whose_messages_were_all_evicted_is_still_counted_and_not_stored_again(folder):
    journal_messages(folder, [numbered(1), numbered(1, writer=2, closed=True)], capacity_steps=3)
    with Journal(folder, 3) as journal:
        pipeline, store = started(journal)
        pipeline.receive(numbered(1, make_available=True), now=0)
    assert store.rows == [(0, 2)]
    assert pipeline.total_steps == 6


def test_a_message_that_is_twice_in_the_journal_is_restored_once(folder):
    with Journal(folder, 1000) as journal:
        list(journal.restore())
        for sequence_number in (1, 2, 2):
            journal.append(numbered(sequence_number), steps=3)
        journal.sync({})
    with Journal(folder, 1000) as journal:
        _, store = started(journal)
    assert store.rows == [(0, 3), (4, 5)]


def with_layout(*fields):
    """A message of one step, in fields that have no bytes."""
    layout = message.encode_layout(Layout("gymnasium", fields))
    return message.encode(header(writer=9, sequence_number=1, calls=1, layout=layout), [b"\0"])


UNUSABLE = [
    b"junk",
    with_layout(Field(("row", "index"), "uint8", (0,))),
    with_layout(Field(("wide",), "uint8", (0, 2**62))),
]


@pytest.mark.parametrize("data", [*UNUSABLE, numbered(1, writer=9, reward=np.nan)], ids=range(4))
def test_a_message_that_is_dropped_does_not_decide_the_layout(data):
    pipeline, _ = started(layout=None)
    pipeline.receive(data, now=0)
    assert pipeline.block_format is None


@pytest.mark.parametrize("data", UNUSABLE, ids=range(3))
def test_a_saved_record_that_cannot_be_used_is_reported_and_kept(folder, caplog, data):
    with Journal(folder, 1000) as journal:
        list(journal.restore())
        journal.append(data, steps=1)
        journal.append(numbered(1), steps=3)
        journal.sync(present=())
    with Journal(folder, 1000) as journal:
        _, store = started(journal, layout=None)
    assert store.rows == [(0, 2)]
    assert "Dropped a message from the journal" in caplog.text
    assert journal_files.survey(folder).segments[0].messages == 2


def test_a_saved_record_that_would_now_be_refused_is_restored_within_the_memory(folder):
    with Journal(folder, 1000) as journal:
        list(journal.restore())
        journal.append(encoded(*["s"] * 500, sequence_number=1, steps=500), steps=500)
        journal.sync(present=())
    with Journal(folder, 1000) as journal:
        pipeline, store = started(journal)
    assert (len(store.rows), pipeline.total_steps) == (500, 500)
    assert pipeline.open_block_bytes <= 100_000


def test_a_writer_is_refused_while_others_have_the_memory_and_let_in_once_they_go():
    pipeline, _ = started()
    for writer, now in [(1, 0), (2, 1), (3, 4)]:
        pipeline.receive(encoded(*["s"] * 60, writer=writer, sequence_number=1), now)
    states = pipeline.writer_states()
    assert [state.sequence_number for state in states.values()] == [1, 0, 1]
    assert "of which other writers have" in states[2].problem


def test_the_later_messages_of_a_refused_writer_are_ignored_even_once_there_is_room():
    pipeline, store = started()
    pipeline.receive(encoded(*["s"] * 60, writer=1, sequence_number=1, steps=60), now=0)
    pipeline.receive(encoded(*["s"] * 60, writer=2, sequence_number=1, steps=60), now=0)
    later = encoded(*["s"] * 60, writer=2, sequence_number=2, steps=120, closed=True)
    pipeline.receive(later, now=5)
    assert (pipeline.total_steps, store.rows) == (60, [])
    assert pipeline.writer_states()[2].sequence_number == 0


@pytest.mark.parametrize("other_lives", [False, True])
def test_a_new_writer_that_asks_for_room_is_refused_only_if_the_others_prove_to_live(other_lives):
    def heartbeat(writer):
        return message.encode(header(writer=writer, first_rows=(0,) * 60), [])

    pipeline, _ = started()
    pipeline.receive(heartbeat(1), now=0)
    pipeline.receive(heartbeat(2), now=1)
    assert list(pipeline.writer_states()) == [1]
    if other_lives:
        pipeline.receive(heartbeat(1), now=4)
    pipeline.receive(heartbeat(2), now=4.5)
    assert pipeline.writer_states()[2].alive == (not other_lives)


@pytest.mark.parametrize("is_restored", [False, True])
def test_the_memory_of_a_writer_that_died_is_freed_and_its_steps_are_stored(folder, is_restored):
    data = encoded(*["sss"] * 60, sequence_number=1)
    journal_messages(folder, [data] if is_restored else [])
    with Journal(folder, 1000) as journal:
        pipeline, store = started(journal)
        pipeline.receive(data if not is_restored else b"", now=0)
        pipeline.check_timeouts(now=9)
        assert pipeline.open_block_bytes > 0
        pipeline.check_timeouts(now=30)
    assert pipeline.open_block_bytes == 0
    assert store.rows == [(0, 2)] * 60


def come_and_go(pipeline, writers):
    """Each writer sends three steps and dies."""
    for now, writer in enumerate(writers):
        pipeline.receive(numbered(1, writer=writer), now)
    pipeline.check_timeouts(now=1000)
    pipeline.sync(now=1000)


def test_writers_that_left_are_out_of_the_state_and_the_index_and_still_known(folder):
    with Journal(folder, 30) as journal:
        pipeline, _ = started(journal)
        come_and_go(pipeline, range(300))
        assert len(pipeline.writer_states()) == 64
    assert len(journal_files.read_index(folder).marks) < PAGE_WRITERS
    with Journal(folder, 30) as journal:
        pipeline, store = started(journal)
        restored_rows = store.rows
        come_and_go(pipeline, range(300))
    assert store.rows == restored_rows
    assert pipeline.total_steps == journal_files.survey(folder).total_steps == 900


def test_the_oldest_writers_are_forgotten_and_their_steps_count_once_if_they_return(folder):
    writers = 4 * PAGE_WRITERS
    with Journal(folder, 10**6, WriterMarks(remembered_writers=PAGE_WRITERS)) as journal:
        pipeline, _ = started(journal)
        come_and_go(pipeline, range(writers))
        pipeline.receive(numbered(1, writer=writers), now=1000)  # A crash comes before its sync.
    assert mark_files.saved_pages(folder) == [3]
    with Journal(folder, 10**6, WriterMarks(remembered_writers=PAGE_WRITERS)) as journal:
        pipeline, _ = started(journal)
        assert pipeline.total_steps == 3 * writers + 3
        pipeline.receive(numbered(2, writer=0), now=0)
        pipeline.receive(numbered(1, writer=writers), now=0)
        pipeline.receive(numbered(1, writer=writers - 1), now=0)
    assert pipeline.total_steps == 3 * writers + 6


@pytest.mark.parametrize("name", ["marks-00000000.json", "index.json"])
def test_damaged_marks_are_reported_and_rebuilt_from_the_journal(folder, name):
    with Journal(folder, 10**6) as journal:
        come_and_go(started(journal)[0], range(300))
    (folder / name).write_text("{")
    assert name in journal_files.survey(folder).problems[0]
    with Journal(folder, 10**6) as journal:
        pipeline, store = started(journal)
        come_and_go(pipeline, range(300))
    assert (len(store.rows), pipeline.total_steps) == (300, 900)
    assert journal_files.survey(folder).problems == []


def test_a_journal_of_another_layout_is_refused(folder):
    journal_messages(folder, [numbered(1)])
    with Journal(folder, 1000) as journal, pytest.raises(ConfigError, match="another run's"):
        started(journal, layout=OTHER_LAYOUT)
