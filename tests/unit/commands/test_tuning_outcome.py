"""Telling from writers' figures which of them follow a tuning."""

from sluice import tuning
from sluice_client.wire.state import WriterState
from sluice_client.wire.tuning import FlushReport, Tuning


def test_writers_are_following_pending_or_too_old():
    writers = [
        WriterState(name="tuned", stats=FlushReport(8, 8, revision=5).as_stats()),
        WriterState(name="behind", stats=FlushReport(8, 8, revision=4).as_stats()),
        WriterState(name="just joined"),
        WriterState(name="released", stats={"flush_calls": 3}),
    ]
    outcome = tuning.outcome_of(Tuning(5, 8), writers)
    assert outcome == ([FlushReport(8, 8, 5)], ["behind", "just joined"], ["released"])
