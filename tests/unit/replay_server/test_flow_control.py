"""A ratio of samples to steps is kept within its slack, and never holds both sides back."""

from hypothesis import given
from hypothesis import strategies as st

from replay_server.ingest.flow_control import SampleRatio

RATIOS = st.sampled_from([1e-3, 0.3, 1, 4, 256])
SLACKS = st.sampled_from([0.5, 10, 1000])
SIZES = st.integers(1, 2000)


def test_the_warm_up_is_free_and_later_steps_are_worth_samples():
    rule = SampleRatio(samples_per_insert=4, slack_samples=20, warmup_steps=10)
    rule.record_steps(9)
    assert rule.state().room_steps == 6
    rule.record_steps(6)
    assert rule.state().room_steps == 0
    assert rule.grant_samples(1, 100) == 40
    assert (rule.state().has_samples, rule.state().room_steps) == (False, 10)


def test_a_restored_buffer_is_warm_and_a_cleared_one_is_not():
    rule = SampleRatio(samples_per_insert=4, slack_samples=20, warmup_steps=10)
    rule.start(stored_steps=500)
    assert rule.state().room_steps == 5
    rule.start(stored_steps=0)
    assert rule.state().room_steps == 15


@given(RATIOS, SLACKS, SIZES, SIZES, st.lists(st.booleans(), max_size=200))
def test_one_side_can_always_go_on_and_neither_gets_far_ahead(
    ratio, slack, message_steps, batch_size, writer_turns
):
    rule = SampleRatio(ratio, slack, warmup_steps=0)
    steps = 0
    samples = 0
    for is_writers_turn in writer_turns:
        state = rule.state()
        assert state.room_steps or state.has_samples
        if not is_writers_turn:
            samples += rule.grant_samples(batch_size, 4 * batch_size)
        elif state.room_steps:
            rule.record_steps(message_steps)
            steps += message_steps
        assert -slack - batch_size <= ratio * steps - samples <= slack + ratio * message_steps + 1
