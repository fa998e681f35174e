from hypothesis import given
from hypothesis import strategies as st

from learner.coordination.grants import GrantLedger, divide_rollout
from sluice_client.wire.state import Grant


def test_a_grant_is_a_total_that_counts_from_the_steps_delivered():
    ledger = GrantLedger()
    ledger.allow({7: 30}, delivered={7: 100})
    assert ledger.grants() == {7: Grant(number=0, steps=130, rank=0.0)}
    assert ledger.unused([7], delivered={7: 110}) == {7: 20}


def test_granting_what_is_still_unused_changes_nothing():
    ledger = GrantLedger()
    assert ledger.allow({7: 30}, delivered={7: 0})
    assert not ledger.allow({7: 20}, delivered={7: 10})
    assert ledger.allow({7: 21}, delivered={7: 10})


def test_an_actor_that_is_left_out_loses_its_grant():
    ledger = GrantLedger()
    delivered = {7: 5, 8: 5}
    ledger.allow({7: 30, 8: 30}, delivered)
    ledger.allow({8: 30}, delivered)
    assert list(ledger.grants()) == [8]
    assert ledger.unused([7, 8], delivered) == {7: 0, 8: 30}


def test_actors_keep_their_numbers_and_are_ranked_among_those_that_remain():
    ledger = GrantLedger()
    delivered = dict.fromkeys(range(10), 0)
    ledger.allow({9: 1, 5: 1, 3: 1}, delivered)
    ledger.allow({1: 1, 3: 1, 9: 1}, delivered)
    places = {actor: (grant.number, grant.rank) for actor, grant in ledger.grants().items()}
    assert places == {9: (0, 0.0), 3: (2, 0.5), 1: (3, 1.0)}


@given(
    steps=st.integers(0, 10_000),
    envs=st.dictionaries(st.integers(0, 99), st.integers(1, 64), min_size=1, max_size=8),
)
def test_a_rollout_is_divided_exactly_and_in_proportion_to_environments(steps, envs):
    shares = divide_rollout(steps, envs, actor_numbers={})
    assert sum(shares.values()) == steps
    for actor, count in envs.items():
        assert abs(shares[actor] - steps * count / sum(envs.values())) < 1


@given(actors=st.permutations([10, 20, 30]))
def test_the_remainder_of_a_rollout_goes_by_the_actors_numbers_with_a_new_actor_last(actors):
    shares = divide_rollout(5, dict.fromkeys(actors, 1), actor_numbers={30: 0, 20: 1})
    assert list(shares.items()) == [(30, 1), (20, 2), (10, 2)]
