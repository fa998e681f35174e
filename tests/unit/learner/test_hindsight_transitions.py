"""The learner's n-step transitions under new goals, on episodes whose places are numbered."""

import numpy as np
import pytest
from gymnasium import spaces

from learner.loops.hindsight import HindsightExtractor
from learner.loops.transitions import TransitionExtractor, observations_in
from sluice_client import Hindsight
from sluice_client.adapters.gymnasium.row_layout import action_leaves, row_layout
from sluice_client.reading.episode_bounds import EpisodeLimit
from sluice_client.wire.blocks import KIND, BlockFormat
from sluice_client.wire.layout import RowKind
from sluice_core.spaces.leaves import observation_leaves
from tests.support.wire_examples import cut, end_to_end

PLACE = spaces.Box(0, 99, ())
LEAVES = observation_leaves(spaces.Dict(achieved_goal=PLACE, desired_goal=PLACE))
LAYOUT = row_layout(LEAVES, action_leaves(spaces.Dict(a=spaces.Discrete(99), b=PLACE)))
LIMIT = EpisodeLimit(4, "env.max_episode_steps")
REAL_GOAL = 99


def has_arrived(achieved_goal, desired_goal, info):
    return achieved_goal == desired_goal


def cost(achieved_goal, desired_goal, info):
    return has_arrived(achieved_goal, desired_goal, info) - 1.0


def transitions(episodes, *, running=(), n_step=1, frame_stack=1, reward=-1, **hindsight):
    """Each different transition as (place, goal, reward, discount, next place, next goal).

    An episode is the places that it visits, and ends at a time limit. The discount is a half.
    """
    places = np.concatenate([*episodes, running])
    lasts = np.cumsum([len(episode) for episode in episodes]) - 1
    is_reset = np.isin(range(len(places)), [0, *(lasts + 1)])
    columns = {
        KIND: np.where(is_reset, RowKind.RESET, RowKind.STEP),
        "action/a": places,
        "reward": np.where(is_reset, 0, reward),
        "truncated": np.isin(range(len(places)), lasts),
        "observation/achieved_goal": places,
        "observation/desired_goal": np.full(len(places), REAL_GOAL),
    }
    block_format = BlockFormat(LAYOUT, LIMIT.rows + frame_stack - 1, 3, frame_stack)
    rows = end_to_end(cut(block_format, columns))
    plain = TransitionExtractor(block_format, LEAVES, n_step, gamma=0.5)
    relabelling = Hindsight(cost, **{"share": 1.0} | hindsight)
    extractor = HindsightExtractor(plain, relabelling, LIMIT, "demos", np.random.default_rng(0))
    starts = extractor.starts(rows).repeat(100)
    batch = extractor.gather(rows, starts)
    assert batch.keys() == plain.gather(rows, starts).keys()
    assert (batch["action/a"] == rows["action/a"][starts + 1]).all()
    parts = [*observations_in(batch, "before"), batch["reward"], batch["discount"]]
    parts += observations_in(batch, "after")
    values = [map(tuple, part.tolist()) if part.ndim > 1 else part.tolist() for part in parts]
    return set(zip(*values, strict=True))


def test_a_future_goal_comes_from_the_same_episode_and_a_running_one_is_not_drawn():
    assert transitions([[1, 2, 3], [4, 5]], running=[6, 7, 8]) == {
        (1, 2, 0, 0.5, 2, 2),
        (1, 3, -1, 0.5, 2, 3),
        (2, 3, 0, 0.5, 3, 3),
        (4, 5, 0, 0.5, 5, 5),
    }


def test_n_step_rewards_are_summed_under_the_new_goal():
    assert transitions([[1, 2, 3, 2]], n_step=3, strategy="final") == {
        (1, 2, 0 - 0.5 + 0, 0.125, 2, 2),
        (2, 2, -1 + 0, 0.25, 2, 2),
        (3, 2, 0, 0.5, 2, 2),
    }


def test_a_transition_stops_at_the_step_that_terminates_under_its_new_goal():
    found = transitions([[1, 2, 3, 4]], n_step=3, compute_terminated=has_arrived)
    assert {each for each in found if each[0] == 1} == {
        (1, 2, 0, 0, 2, 2),
        (1, 3, -1, 0, 3, 3),
        (1, 4, -1.5, 0, 4, 4),
    }


def test_every_frame_of_a_stack_gets_the_new_goal():
    assert transitions([[1, 2, 3]], frame_stack=2, strategy="final") == {
        ((1, 1), (3, 3), -1, 0.5, (1, 2), (3, 3)),
        ((1, 2), (3, 3), 0, 0.5, (2, 3), (3, 3)),
    }


def test_some_transitions_keep_their_real_goal():
    assert transitions([[1, 2]], n_step=2, share=0.5) == {
        (1, 2, 0, 0.5, 2, 2),
        (1, REAL_GOAL, -1, 0.5, 2, REAL_GOAL),
    }


@pytest.mark.parametrize(("reward", "warnings"), [(-1, 0), (-10, 1)])
def test_stored_rewards_that_compute_reward_would_not_give_are_reported(caplog, reward, warnings):
    transitions([[1, 2, 3]], reward=reward)
    assert caplog.text.count("A step in demos has the reward") == warnings
