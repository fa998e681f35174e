import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learner.loops.transitions import TransitionExtractor, observations_in
from sluice_client.wire.blocks import INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_core.spaces.leaves import Leaf

OBSERVATION = Field(("observation",), "float32")
GAMMA = 0.5


def transitions(episodes, n_step, frame_stack=1):
    """The transitions of one block that holds episodes of these (length, terminates).

    The n-th row has the observation n, the action 10 n and, if it is a step, the reward n. The
    block ends with the reset that follows the last episode, and one step.
    """
    kinds = []
    terminated = []
    truncated = []
    for length, terminates in [*episodes, (1, False)]:
        kinds += [RowKind.RESET] + [RowKind.STEP] * length
        terminated += [False] * length + [terminates]
        truncated += [False] * length + [not terminates]
    truncated[-1] = False  # The last episode is still running.
    numbers = np.arange(len(kinds))
    own_rows = {
        KIND: np.uint8(kinds),
        INDEX: numbers,
        "observation": np.float32(numbers),
        "action": 10 * numbers,
        "reward": np.float32(numbers * (np.array(kinds) == RowKind.STEP)),
        "terminated": np.array(terminated),
        "truncated": np.array(truncated),
    }
    context = n_step + frame_stack - 1
    rows = {name: np.pad(column, (context, 0)) for name, column in own_rows.items()}
    rows[INDEX][:context] = PADDING
    block_format = BlockFormat(Layout("gymnasium", ()), context, len(kinds), frame_stack)
    leaves = [Leaf((), None, OBSERVATION, frame_stack)]
    extractor = TransitionExtractor(block_format, leaves, n_step, GAMMA)
    return extractor.gather(rows, extractor.starts(rows))


def as_tuples(batch):
    [before] = observations_in(batch, "before")
    [after] = observations_in(batch, "after")
    columns = (before, batch["action"], batch["reward"], batch["discount"], after)
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize(("terminates", "bootstraps"), [(True, 0), (False, 1)])
def test_only_a_truncated_episode_bootstraps_from_its_final_observation(terminates, bootstraps):
    assert as_tuples(transitions([(3, terminates)], n_step=2)) == [
        (0, 10, 1 + 2 * GAMMA, GAMMA**2, 2),
        (1, 20, 2 + 3 * GAMMA, GAMMA**2 * bootstraps, 3),
        (2, 30, 3, GAMMA * bootstraps, 3),
    ]


def test_a_stack_of_frames_repeats_its_episodes_first_frame():
    batch = transitions([(2, True)], n_step=1, frame_stack=3)
    assert observations_in(batch, "before")[0].tolist() == [[0, 0, 0], [0, 0, 1], [3, 3, 3]]
    assert observations_in(batch, "after")[0].tolist() == [[0, 0, 1], [0, 1, 2], [3, 3, 4]]


def test_the_leaves_of_an_observation_come_out_in_order():
    batch = {f"before/{index}": index for index in reversed(range(12))} | {"after/0": -1}
    assert observations_in(batch, "before") == list(range(12))


@settings(max_examples=50)
@given(
    episodes=st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=5),
    n_step=st.integers(1, 3),
)
def test_each_step_starts_one_transition_which_stays_inside_its_episode(episodes, n_step):
    expected = []
    reset = 0
    for length, terminates in episodes:
        last = reset + length
        for before in range(reset, last):
            after = min(before + n_step, last)
            rewards = range(before + 1, after + 1)
            total = sum(reward * GAMMA**delay for delay, reward in enumerate(rewards))
            discount = 0 if terminates and after == last else GAMMA ** (after - before)
            expected.append((before, 10 * (before + 1), total, discount, after))
        reset = last + 1
    found = as_tuples(transitions(episodes, n_step))
    assert [transition for transition in found if transition[0] < reset] == expected
