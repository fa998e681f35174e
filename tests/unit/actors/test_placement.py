import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.placement import choose_move


@pytest.mark.parametrize(("actors_here", "expected"), [(2, None), (3, "b")])
def test_an_actor_moves_to_the_emptiest_shard_once_that_has_two_fewer(actors_here, expected):
    counts = {"a": actors_here, "b": 1, "c": 2}
    assert choose_move("a", counts, {"a", "b", "c"}, is_learner_silent=False) == expected


def test_an_actor_does_not_move_to_a_shard_that_the_learner_does_not_reach():
    counts = {"a": 5, "b": 0, "c": 3}
    assert choose_move("a", counts, {"a", "c"}, is_learner_silent=False) == "c"


@pytest.mark.parametrize(("is_silent", "expected"), [(True, "b"), (False, None)])
def test_an_actor_follows_the_learner_to_a_fuller_shard_only_after_a_silence(is_silent, expected):
    assert choose_move("a", {"a": 1, "b": 9}, {"b"}, is_learner_silent=is_silent) == expected


@pytest.mark.parametrize("reached", [set(), {"a", "b"}, {"a shard that is not serving"}])
def test_silence_is_no_reason_to_move_unless_the_learner_is_only_elsewhere(reached):
    assert choose_move("a", {"a": 1, "b": 0}, reached, is_learner_silent=True) is None


@settings(max_examples=30)
@given(st.lists(st.integers(0, 10), min_size=1, max_size=4))
def test_moves_come_to_an_end_with_the_shards_even_although_no_learner_runs(initial_counts):
    counts = dict(enumerate(initial_counts))
    for _ in range(sum(initial_counts) + 1):
        fullest = max(counts, key=counts.get)
        better = choose_move(fullest, counts, set(), is_learner_silent=True)
        if better is None:
            break
        counts[fullest] -= 1
        counts[better] += 1
    assert better is None
    assert max(counts.values()) - min(counts.values()) <= 1
