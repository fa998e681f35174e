"""Stacks that a reader builds are those of Gymnasium's wrapper, wherever blocks begin and end."""

import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation
from hypothesis import given
from hypothesis import strategies as st

from sluice_client import FrameStack
from tests.support.episode_blocks import STREAMS, Stream
from tests.support.recorded_envs import Scripted

SEQUENCES = st.sampled_from(
    [
        {},
        {"sequence_length": 3},
        {"sequence_length": 2, "burn_in": 3, "stride": 2},
        {"sequence_length": 3, "burn_in": 1, "episodes": "across"},
        {"episodes": "whole", "limit": 6},
    ]
)


def transitions(numbers):
    return {"observation": numbers, "next_observation": numbers + 100, "number": numbers}


@given(STREAMS, st.integers(1, 5), SEQUENCES)
def test_stacks_repeat_the_first_frame_and_change_nothing_else(stream, frames, arguments):
    stacks = np.zeros((len(stream.numbers) + 1, frames), int)
    next_stacks = stacks.copy()
    for episode in [*stream.finished, stream.running]:
        padded = episode[:1] * (frames - 1) + episode
        for place, number in enumerate(episode):
            stacks[number] = padded[place : place + frames]
            next_stacks[number] = [*stacks[number, 1:], number + 100]

    stack = FrameStack(frames, next_observation="next_observation")
    batch = stream.read(transitions, transforms=[stack], **arguments)
    numbers = stream.read(**arguments).data
    assert batch.data["number"].tolist() == numbers.tolist()
    assert batch.data["observation"].tolist() == stacks[numbers].tolist()
    assert batch.data["next_observation"].tolist() == next_stacks[numbers].tolist()


def test_stacks_are_those_of_gymnasiums_wrapper():
    env = FrameStackObservation(Scripted([(5, True), (2, True)]), 4)
    seen = []
    for steps in (5, 2):
        seen.append(env.reset()[0])
        seen += [env.step(0)[0] for _ in range(steps)]
    frames = np.stack(seen)[:, -1]
    batch = Stream([6, 3]).read(lambda _: {"observation": frames}, transforms=[FrameStack(4)])
    np.testing.assert_array_equal(batch.data["observation"], np.stack(seen))


def test_each_named_part_of_a_nest_gets_its_own_number_of_frames():
    def rows(numbers):
        return {"state": [numbers, {"a": numbers, "b": -numbers}], "action": numbers}

    stacks = [FrameStack(2, observation=("state", 0)), FrameStack(3, observation=("state", 1))]
    data = Stream([3]).read(rows, transforms=stacks).data
    assert data["state"][0].tolist() == [[1, 1], [1, 2], [2, 3]]
    assert data["state"][1]["b"].tolist() == [[-1, -1, -1], [-1, -1, -2], [-1, -2, -3]]
    assert data["action"].tolist() == [1, 2, 3]


@given(st.integers(1, 8), st.integers(0, 9))
def test_rows_whose_earlier_frames_are_gone_are_left_out(block_length, seed):
    stream = Stream([4, 1], block_length=block_length, seed=seed, first_index=7)
    batch = stream.read(transforms=[FrameStack(3, observation=())])
    assert batch.data.tolist() == [[1, 2, 3], [2, 3, 4], [5, 5, 5]]


@pytest.mark.parametrize(
    ("stacks", "message"),
    [
        ([FrameStack(2, observation="obs")], "no 'obs'.*FrameStack's observation.*'number'"),
        ([FrameStack(2), FrameStack(3)], "observation more than once"),
        ([FrameStack(2, next_observation="wide")], "same keys and shapes"),
    ],
)
def test_stacks_that_do_not_fit_the_rows_are_refused(stacks, message):
    with pytest.raises(ValueError, match=message):
        Stream([2]).read(lambda n: transitions(n) | {"wide": n[:, None]}, transforms=stacks)


@pytest.mark.parametrize("arguments", [{"frames": 0}, {"frames": 2, "observation": ["a", "b"]}])
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=f"{list(arguments)[-1]} must be"):
        FrameStack(**arguments)
