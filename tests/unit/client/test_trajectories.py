"""How an actor's rows become TF-Agents' trajectories."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.wire.blocks import KIND, BlockFormat
from sluice_client.wire.layout import FIRST, LAST, MID, Field, Layout, RowKind
from tests.support.wire_examples import cut, end_to_end

LAYOUT = Layout(
    "gymnasium",
    (
        Field(("observation",), "int64"),
        Field(("action",), "int64"),
        Field(("reward",), "float32"),
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
        Field(("extras", "value"), "float32"),
        Field(("policy_version",), "int64"),
    ),
)


def actor_rows(episodes):
    """Rows for pairs of a number of steps and an ending. Each row observes its own number."""
    kinds = []
    endings = []
    for steps, ending in episodes:
        kinds += [RowKind.RESET] + [RowKind.STEP] * steps
        endings += [""] * steps + [ending]
    numbers = np.arange(len(kinds))
    return {
        KIND: kinds,
        "observation": numbers,
        "action": 100 + numbers,
        "reward": numbers / 2,
        "terminated": np.array(endings) == "terminated",
        "truncated": np.array(endings) == "truncated",
        "extras/value": -numbers,
    }


def trajectories(episodes, length, stride=1, frame_stack=1, block_length=3):
    block_format = BlockFormat(LAYOUT, length + frame_stack - 1, block_length, frame_stack)
    rows = end_to_end(cut(block_format, actor_rows(episodes)))
    extractor = TrajectoryExtractor(block_format, length, stride)
    batch = extractor.gather(rows, extractor.starts(rows))
    described = {field.name: (field.dtype, field.shape) for field in extractor.fields}
    assert described == {name: (array.dtype.name, array.shape[2:]) for name, array in batch.items()}
    return {name: array.tolist() for name, array in batch.items()}


def test_an_observation_is_paired_with_the_action_taken_from_it_and_the_reward_for_that():
    batch = trajectories([(2, "terminated")], length=2)
    assert batch == {
        "observation": [[0, 1]],
        "action": [[101, 102]],
        "reward": [[0.5, 1]],
        "policy_info/value": [[-1, -2]],
        "policy_info/policy_version": [[0, 0]],
        "step_type": [[FIRST, MID]],
        "next_step_type": [[MID, LAST]],
        "discount": [[1, 0]],
    }


def test_a_truncated_episode_ends_with_a_discount_of_one():
    batch = trajectories([(2, "truncated"), (1, "terminated")], length=4)
    assert batch["step_type"] == [[FIRST, MID, LAST, FIRST]]
    assert batch["next_step_type"] == [[MID, LAST, FIRST, LAST]]
    assert batch["discount"] == [[1, 1, 1, 0]]


def test_an_episode_whose_environment_failed_ends_like_a_truncated_one():
    failed = trajectories([(2, ""), (1, "terminated")], length=4)
    assert failed == trajectories([(2, "truncated"), (1, "terminated")], length=4)


def test_no_pair_goes_from_one_episodes_last_observation_to_the_next_ones_first():
    batch = trajectories([(2, "terminated"), (3, "terminated")], length=2)
    assert batch["observation"] == [[0, 1], [1, 2], [3, 4], [4, 5]]


def test_a_stride_counts_rows_from_the_environments_first_and_not_from_each_blocks():
    batch = trajectories([(10, "truncated")], length=2, stride=4)
    assert batch["observation"] == [[0, 1], [4, 5], [8, 9]]


def test_only_observations_are_stacked():
    batch = trajectories([(3, "truncated")], length=2, frame_stack=2)
    assert batch["observation"] == [[[0, 0], [0, 1]], [[0, 1], [1, 2]]]
    assert batch["action"] == [[101, 102], [102, 103]]


EPISODES = st.lists(
    st.tuples(st.integers(1, 4), st.sampled_from(["terminated", "truncated", ""])),
    min_size=1,
    max_size=4,
)


@settings(max_examples=40)
@given(episodes=EPISODES, block_length=st.integers(1, 5))
def test_sequences_of_one_step_are_exactly_the_steps_that_were_taken(episodes, block_length):
    batch = trajectories(episodes, length=1, block_length=block_length)
    kinds = actor_rows(episodes)[KIND]
    assert batch["action"] == [[100 + n] for n, kind in enumerate(kinds) if kind == RowKind.STEP]


@settings(max_examples=40)
@given(episodes=EPISODES, length=st.integers(2, 5), block_length=st.integers(1, 5))
def test_step_types_follow_on_and_do_not_depend_on_where_blocks_end(episodes, length, block_length):
    batch = trajectories(episodes, length, block_length=block_length)
    assert batch == trajectories(episodes, length, block_length=20)
    for now, following in zip(batch["step_type"], batch["next_step_type"], strict=True):
        assert now[1:] == following[:-1]
