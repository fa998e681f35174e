"""A `TransitionReader`'s frame stacks and new goals, against the episodes that were played."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_client import FrameStack, Hindsight
from sluice_client.adapters.gymnasium.transition_recipe import TransitionRecipe
from sluice_client.reading.episode_bounds import EpisodeLimit
from sluice_client.reading.row_recipe import RowRecipe
from sluice_client.reading.window_rows import ENDS_EPISODE
from sluice_client.wire.blocks import BlockFormat
from tests.support.recorded_envs import (
    GAMMA,
    Scripted,
    ScriptedGoals,
    expected_transitions,
    recorded_columns,
)
from tests.support.wire_examples import cut, end_to_end

# Each has its length, whether it terminates, and the steps after which it is abandoned.
EPISODES = st.lists(
    st.tuples(st.integers(1, 6), st.booleans(), st.integers(0, 8)), min_size=1, max_size=5
)
SMALL = st.integers(1, 4)
BLOCK_LENGTHS = st.integers(1, 12)
LIMIT = EpisodeLimit(5, "max_episode_steps")


def read(env_class, episodes, recipe, block_length, frame_stack=1):
    """Returns the episodes that were played, and the columns of each example of the recipe."""
    env = env_class([(length, terminates) for length, terminates, _ in episodes])
    layout, columns = recorded_columns(env, [steps for *_, steps in episodes])
    context = LIMIT.rows if recipe.needs_episodes_for else recipe.sequence_length
    block_format = BlockFormat(layout, context, block_length, frame_stack)
    rows = end_to_end(cut(block_format, columns))
    extractor = recipe.extractor(block_format, LIMIT, np.random.default_rng(0))
    return env.unwrapped.episodes, extractor.gather(rows, extractor.starts(rows))


def distance(achieved, desired, info):
    return (desired - achieved)[:, 0]


def is_reached(achieved, desired, info):
    return (desired == achieved)[:, 0]


def is_usable(steps):
    return 0 < len(steps) <= LIMIT.steps and steps[-1][-1] is not None


@given(EPISODES, SMALL, SMALL, BLOCK_LENGTHS)
def test_both_observations_are_stacked_within_their_episode(episodes, n_step, frames, block_length):
    recipe = TransitionRecipe(n_step=n_step, gamma=GAMMA, transforms=[FrameStack(frames)])
    played, data = read(Scripted, episodes, recipe, block_length)
    first_numbers = {step[0]: steps[0][0] for steps in played for step in steps}
    expected = []
    for number, action, reward, discount, next_number in expected_transitions(played, n_step):
        earlier = np.arange(1 - frames, 1)
        stacks = np.maximum([number + earlier, next_number + earlier], first_numbers[number])
        expected.append((*stacks.tolist(), action, reward, discount))
    columns = [data["observation"][..., 0], data["next_observation"][..., 0]]
    columns += [data["action"], data["reward"], data["discount"]]
    assert list(zip(*(column.tolist() for column in columns), strict=True)) == expected


@given(EPISODES, SMALL, BLOCK_LENGTHS)
def test_a_transition_is_summed_under_its_new_goal_and_ends_on_reaching_it(
    episodes, n_step, block_length
):
    hindsight = Hindsight(distance, share=1, compute_terminated=is_reached)
    recipe = TransitionRecipe(n_step=n_step, gamma=GAMMA, transforms=[hindsight])
    played, data = read(ScriptedGoals, episodes, recipe, block_length)
    final_numbers = {step[0]: steps[-1][3] for steps in filter(is_usable, played) for step in steps}
    numbers = data["observation/achieved_goal"][:, 0].astype(int).tolist()
    assert numbers == list(final_numbers)
    for place, number in enumerate(numbers):
        goal = int(data["observation/desired_goal"][place, 0])
        assert number < goal <= final_numbers[number]
        steps = min(n_step, goal - number)
        rewards = [(goal - number - 1 - delay) * GAMMA**delay for delay in range(steps)]
        has_reached = number + steps == goal
        assert data["reward"][place] == sum(rewards)
        assert data["discount"][place] == (0 if has_reached else GAMMA**steps)
        assert data["terminated"][place] == data[ENDS_EPISODE][place] == has_reached
        assert data["next_observation/achieved_goal"][place] == number + steps
        assert data["next_observation/desired_goal"][place] == goal


def test_a_termination_that_the_new_goal_undoes_is_still_the_episodes_last():
    def never(achieved, desired, info):
        return np.zeros(len(achieved), bool)

    hindsight = Hindsight(distance, share=1, compute_terminated=never)
    recipe = TransitionRecipe(n_step=2, gamma=GAMMA, transforms=[hindsight])
    _, data = read(ScriptedGoals, [(3, True, 3)], recipe, block_length=2)
    assert data["discount"].tolist() == [GAMMA**2, GAMMA**2, GAMMA]
    assert data[ENDS_EPISODE].tolist() == [False, True, True]


@given(EPISODES, BLOCK_LENGTHS)
def test_whole_recorded_episodes_have_their_reset_row_whose_reward_stays(episodes, block_length):
    transforms = [Hindsight(distance, strategy="final", share=1)]
    recipe = RowRecipe(sequence_length=None, stride=1, episodes="whole", transforms=transforms)
    played, data = read(ScriptedGoals, episodes, recipe, block_length)
    lengths = [len(steps) for steps in filter(is_usable, played)]
    expected = [[0, *reversed(range(steps))] + [0] * (LIMIT.steps - steps) for steps in lengths]
    assert data["reward"].tolist() == expected


def test_observations_that_the_server_stacks_are_not_stacked_again():
    recipe = TransitionRecipe(n_step=1, gamma=GAMMA, transforms=[FrameStack(2)])
    with pytest.raises(ValueError, match="already stacked"):
        read(Scripted, [(3, True, 3)], recipe, block_length=2, frame_stack=2)
