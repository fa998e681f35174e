import pytest

from learner.coordination.announcement import Announcement
from learner.coordination.rivals import RivalDetector


def state_of(learner_id, beat, status="running"):
    announcement = Announcement(learner_id, max_steps=100, status=status)
    return announcement.as_state(writers=(), beat=beat, stats={})


def test_a_running_state_is_watched_for_two_seconds_and_is_a_rival_only_if_it_changes():
    detector = RivalDetector(learner_id=5)
    detector.note_arrival(state_of(9, beat=1), now=100.0)
    assert detector.seconds_left_to_watch(now=100.5) == 1.5
    assert detector.seconds_left_to_watch(now=103.0) == 0
    assert not detector.is_taken(state_of(9, beat=1))
    assert detector.is_taken(state_of(9, beat=2))
    assert not detector.is_taken(state_of(9, beat=2, status="done"))


@pytest.mark.parametrize("found", [None, state_of(9, beat=1, status="stopped")])
def test_a_free_server_is_not_watched_but_a_learner_that_came_since_is_a_rival(found):
    detector = RivalDetector(learner_id=5)
    detector.note_arrival(found, now=100.0)
    assert detector.seconds_left_to_watch(now=100.0) == 0
    assert not detector.is_taken(found)
    assert detector.is_taken(state_of(8, beat=1))


def test_of_two_learners_that_started_together_only_the_one_with_the_higher_id_gives_way():
    lower = RivalDetector(learner_id=1)
    higher = RivalDetector(learner_id=2)
    for beat in (1, 2):
        for seen in (state_of(1, beat), state_of(2, beat)):
            lower.observe(seen)
            higher.observe(seen)
    assert higher.must_give_way
    assert not lower.must_give_way


def test_a_learner_does_not_give_way_to_one_that_has_died_or_ended():
    detector = RivalDetector(learner_id=2)
    for seen in (state_of(1, beat=7), None, state_of(1, beat=7), state_of(1, 8, "stopped")):
        detector.observe(seen)
    assert not detector.must_give_way
