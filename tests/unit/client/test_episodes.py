"""Burn-in and whole episodes are what plain lists would give, wherever blocks begin and end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_client import FrameStack, Hindsight, Reader
from tests.support.episode_blocks import STREAMS, Stream, plain_sequences

SMALL = st.integers(1, 5)
BURN_INS = st.integers(0, 5)


def assert_flags_fit(batch, stream):
    assert (batch.mask == (batch.data != 0)).all()
    assert (batch.last == np.isin(batch.data, np.cumsum(stream.lengths))).all()


@given(STREAMS, SMALL, BURN_INS, SMALL)
def test_within_episodes_a_burn_in_is_padded_before_the_episodes_first_row(
    stream, length, burn_in, stride
):
    options = {"burn_in": burn_in, "stride": stride}
    expected = []
    for episode in stream.finished:
        expected += plain_sequences(episode, length, **options)
    expected += plain_sequences(stream.running, length, has_ended=False, **options)
    batch = stream.read(sequence_length=length, **options)
    assert batch.data.tolist() == expected
    assert_flags_fit(batch, stream)


@given(STREAMS, SMALL, BURN_INS, SMALL)
def test_across_episodes_a_burn_in_reaches_into_earlier_episodes(stream, length, burn_in, stride):
    options = {"burn_in": burn_in, "stride": stride}
    expected = plain_sequences(stream.numbers, length, is_episode=False, has_ended=False, **options)
    batch = stream.read(sequence_length=length, episodes="across", **options)
    assert batch.data.tolist() == expected
    assert_flags_fit(batch, stream)


@given(STREAMS, SMALL, BURN_INS, SMALL)
def test_every_row_of_a_finished_episode_comes_after_some_burn_in(stream, length, burn_in, stride):
    batch = stream.read(sequence_length=length, burn_in=burn_in, stride=min(stride, length))
    trained = batch.data[:, burn_in:][batch.mask[:, burn_in:]]
    assert set(trained.tolist()) >= set(range(1, sum(stream.lengths) + 1))


@given(STREAMS, st.integers(1, 9))
def test_each_finished_episode_within_the_limit_comes_once_and_whole(stream, limit):
    episodes = [episode for episode in stream.finished if len(episode) <= limit + 1]
    longest = max(map(len, episodes), default=0)
    batch = stream.read(episodes="whole", limit=limit)
    assert batch.data.tolist() == [episode + [0] * (longest - len(episode)) for episode in episodes]
    assert batch.data.flags.c_contiguous
    assert_flags_fit(batch, stream)


def test_an_episode_whose_beginning_is_gone_is_not_passed_off_as_whole():
    batch = Stream([2, 3], first_index=7).read(episodes="whole", limit=5)
    assert batch.data.tolist() == [[3, 4, 5]]


@pytest.mark.parametrize(("rows", "warnings"), [(4, 0), (5, 1)])
def test_only_episodes_over_the_limit_are_logged(caplog, rows, warnings):
    Stream([rows, 2, rows], running_rows=9).read(episodes="whole", limit=3)
    assert caplog.text.count("longer than max_episode_steps (3)") == warnings


def no_reward(achieved, desired, info):
    raise AssertionError("It is never called.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": "all"}, '"within", "across" or "whole"'),
        ({"sequence_length": 2, "burn_in": -1}, "burn_in must be 0 or more"),
        ({"sequence_length": 2, "burn_in": 1.5}, "burn_in must be a whole number"),
        ({"burn_in": 2}, "Set sequence_length"),
        ({"episodes": "whole", "sequence_length": 2}, "Leave sequence_length out"),
        ({"episodes": "whole", "stride": 2}, "Leave stride out"),
        ({"episodes": "whole", "burn_in": 2}, "Leave burn_in out"),
        ({"newest": 0}, "newest must be a whole number"),
        ({"newest": 2, "sequence_length": 3, "episodes": "across"}, r"newest \(2\) is less than"),
        ({"transforms": FrameStack(2)}, "must be a list"),
        ({"transforms": [abs]}, "must be a list of FrameStack and Hindsight"),
        ({"transforms": [Hindsight(no_reward)] * 2}, "more than one Hindsight"),
        ({"transforms": [Hindsight(no_reward)], "episodes": "across"}, 'Use episodes="within"'),
        ({"transforms": [Hindsight(no_reward, next_observation=None)]}, "sequence_length to 2"),
    ],
)
def test_arguments_that_cannot_work_are_refused_before_any_connection(arguments, message):
    with pytest.raises(ValueError, match=message):
        Reader("not an address", batch_size=1, **arguments)
