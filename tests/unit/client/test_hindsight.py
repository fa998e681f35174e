"""Goals in hindsight come from the right rows of the right episode, and rewards follow them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_client import FrameStack, Hindsight
from tests.support.episode_blocks import STREAMS, Stream

OWN_GOAL = -1
OWN_REWARD = -7
SEQUENCES = st.sampled_from(
    [
        {"sequence_length": 1},
        {"sequence_length": 3},
        {"sequence_length": 2, "burn_in": 3, "stride": 2},
        {"episodes": "whole"},
    ]
)


def transitions(numbers):
    """The step with the number n starts at 10 n, and achieves 10 n + 1."""

    def observation(achieved):
        desired = np.full((len(numbers), 1), OWN_GOAL)
        return {"achieved_goal": achieved[:, None], "desired_goal": desired}

    return {
        "number": numbers,
        "observation": observation(10 * numbers),
        "next_observation": observation(10 * numbers + 1),
        "reward": np.full(len(numbers), OWN_REWARD, np.float32),
        "terminated": np.zeros(len(numbers), bool),
    }


def distance(achieved, desired, info):
    return (desired - achieved).sum(axis=-1) / 10


def is_reached(achieved, desired, info):
    return (desired == achieved).all(axis=-1)


def goals_of(batch, key="observation"):
    return batch.data[key]["desired_goal"][..., 0]


@given(STREAMS, st.integers(1, 9), SEQUENCES, st.sampled_from(["future", "final"]))
def test_a_sequence_gets_one_goal_from_its_own_future_with_the_rewards_and_flags_of_that_goal(
    stream, limit, arguments, strategy
):
    hindsight = Hindsight(distance, strategy=strategy, share=1, compute_terminated=is_reached)
    batch = stream.read(transitions, transforms=[hindsight], limit=limit, **arguments)
    numbers = batch.data["number"]
    burn_in = arguments.get("burn_in", 0)

    episodes = [episode for episode in stream.finished if len(episode) <= limit + 1]
    last_numbers = {number: episode[-1] for episode in episodes for number in episode}
    plain = stream.read(limit=limit, **arguments).data.tolist()
    assert numbers.tolist() == [sequence for sequence in plain if sequence[burn_in] in last_numbers]

    for place, mask in enumerate(batch.mask):
        first = numbers[place, burn_in]
        goal = goals_of(batch)[place, burn_in]
        earliest = first if strategy == "future" else last_numbers[first]
        assert goal in range(10 * earliest + 1, 10 * last_numbers[first] + 2, 10)
        assert (goals_of(batch)[place] == goal * mask).all()
        assert (goals_of(batch, "next_observation")[place] == goal * mask).all()
        steps_to_goal = goal // 10 - numbers[place]
        assert (batch.data["reward"][place] == steps_to_goal * mask).all()
        assert (batch.data["terminated"][place] == ((steps_to_goal == 0) & mask)).all()


@pytest.mark.parametrize("block_length", [1, 3, 20])
def test_future_goals_are_uniform_and_the_share_is_kept_at_every_step(block_length):
    draws = 4000
    stream = Stream([3, 5], running_rows=2, block_length=block_length)
    hindsight = Hindsight(distance, share=0.6)
    batch = stream.read(transitions, transforms=[hindsight], limit=5, repeats=draws)
    goals = goals_of(batch)
    assert (batch.data["reward"][goals == OWN_GOAL] == OWN_REWARD).all()
    assert not batch.data["terminated"].any()
    for episode in stream.finished:
        for place, number in enumerate(episode):
            future = episode[place:]
            values, counts = np.unique(goals[batch.data["number"] == number], return_counts=True)
            assert values.tolist() == [OWN_GOAL, *(10 * later + 1 for later in future)]
            expected = [0.4] + [0.6 / len(future)] * len(future)
            np.testing.assert_allclose(counts / draws, expected, atol=0.03)


def test_without_a_next_observation_a_step_achieves_what_the_next_row_observes():
    hindsight = Hindsight(distance, share=1, next_observation=None)
    batch = Stream([4]).read(
        transitions, transforms=[hindsight], limit=3, sequence_length=2, repeats=50
    )
    numbers = batch.data["number"]
    goals = goals_of(batch)
    pairs = set(zip(numbers[:, 0].tolist(), goals[:, 0].tolist(), strict=True))
    assert pairs == {(1, 20), (1, 30), (1, 40), (2, 30), (2, 40), (3, 40)}
    expected = np.where(numbers == 4, OWN_REWARD, goals // 10 - (numbers + 1))
    assert (batch.data["reward"] == expected).all()


@pytest.mark.parametrize("order", [1, -1])
def test_a_new_goal_is_in_every_frame_of_a_stack_in_either_order(order):
    stack = FrameStack(2, next_observation="next_observation")
    transforms = [stack, Hindsight(distance, strategy="final", share=1)][::order]
    batch = Stream([3]).read(transitions, transforms=transforms, limit=3)
    achieved = batch.data["next_observation"]["achieved_goal"][..., 0]
    assert achieved.tolist() == [[10, 11], [20, 21], [30, 31]]
    assert (
        goals_of(batch).tolist() == goals_of(batch, "next_observation").tolist() == [[31] * 2] * 3
    )
    assert batch.data["reward"].tolist() == [2, 1, 0]


def test_fields_may_lie_anywhere_and_goals_and_info_may_be_nests():
    def rows(numbers):
        seen = {"achieved_goal": {"x": numbers}, "desired_goal": {"x": 0 * numbers}}
        return (seen, {"seen": seen, "r": np.zeros((len(numbers), 1))}, {"cost": 100 * numbers})

    def reward(achieved, desired, info):
        return desired["x"] - achieved["x"] - info["cost"]

    names = {"observation": 0, "next_observation": (1, "seen"), "reward": (1, "r"), "info": 2}
    hindsight = Hindsight(reward, strategy="final", share=1, **names)
    seen, following, _ = Stream([2]).read(rows, transforms=[hindsight], limit=2).data
    assert seen["desired_goal"]["x"].tolist() == [2, 2]
    assert following["r"].tolist() == [[-99], [-200]]


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ([Hindsight(distance, observation="obs")], r"no \('obs', 'achieved_goal'\)"),
        ([Hindsight(distance, reward="r")], "no 'r', .* Hindsight's reward"),
        ([Hindsight(distance, reward="observation")], "must name one array"),
        ([Hindsight(distance), FrameStack(2, observation=())], "reward more than once"),
        ([Hindsight(lambda *_: 0.0, share=1)], r"shape \(3,\), but returned \(\).*axis=-1"),
        ([Hindsight(lambda *_: None, share=1)], "result of compute_reward holds NoneType"),
        ([Hindsight(distance, compute_terminated=distance, share=1)], "it return bools"),
    ],
)
def test_names_and_results_that_do_not_fit_the_rows_are_refused(transforms, message):
    with pytest.raises(ValueError, match=message):
        Stream([3]).read(transitions, transforms=transforms, limit=3)


@pytest.mark.parametrize(
    "arguments",
    [
        {"strategy": "episode"},
        {"share": 4},
        {"share": float("nan")},
        {"compute_reward": lambda achieved, desired: 0},
        {"compute_terminated": True},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        Hindsight(**{"compute_reward": distance} | arguments)
