"""Converting between replay's rows and a dataset's steps, in both directions."""

import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.datasets import rows_to_steps, steps_to_rows, upload
from sluice.datasets.progress import Progress
from sluice.datasets.steps import row_dtype
from sluice_client.wire.blocks import INDEX, KIND
from sluice_client.wire.layout import FIRST, LAST, MID, Field, Layout, RowKind
from tests.support.datasets import outline

GYMNASIUM = Layout(
    "gymnasium",
    (
        Field(("reward",), "float32"),
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
        Field(("observation",), "int64"),
    ),
)
TRAJECTORY = Layout(
    "trajectory",
    (
        Field(("step_type",), "int32"),
        Field(("observation",), "int64"),
        Field(("next_step_type",), "int32"),
        Field(("reward",), "float32"),
        Field(("discount",), "float32"),
    ),
)
SPLITS = st.sets(st.integers(1, 20)).map(sorted)


def numbered_rows(layout, count):
    """Rows that observe, and are rewarded with, their index."""
    rows = np.zeros(count, row_dtype(layout, (INDEX, "int64")))
    for name in (INDEX, "observation", "reward"):
        rows[name] = np.arange(count)
    return rows


def gymnasium_rows(text):
    """A row for each letter: r reset, s step, T terminated, L time limit, and x a lost row."""
    letters = np.array(list(text))
    rows = numbered_rows(GYMNASIUM, len(letters))
    rows[KIND] = np.where(letters == "r", RowKind.RESET, RowKind.STEP)
    rows["terminated"] = letters == "T"
    rows["truncated"] = letters == "L"
    return rows[letters != "x"]


def steps_of(layout, rows, splits=()):
    parts = [part.tobytes() for part in np.split(rows, splits) if len(part)]
    batches = list(rows_to_steps.steps_of(layout, rows.dtype, parts))
    names = batches[0] if batches else ()
    return {name: np.concatenate([batch[name] for batch in batches]) for name in names}


def messages_of(steps, splits=()):
    length = len(steps["rewards"])
    bounds = [0, *(split for split in splits if split < length), length]
    batches = [
        {name: array[start:end] for name, array in steps.items()}
        for start, end in itertools.pairwise(bounds)
    ]
    return list(steps_to_rows.message_rows(batches, GYMNASIUM))


def rows_of(steps, splits=()):
    return [part.rows for part in messages_of(steps, splits)]


def plan_of(steps, splits=()):
    progress = Progress("Checked", threading.Event())
    return upload.plan(messages_of(steps, splits), GYMNASIUM, progress)


def as_lists(steps):
    return {name: array.tolist() for name, array in steps.items()}


def chain_of_steps(count):
    """One unfinished episode, from observation 0 to observation `count`."""
    numbers = np.arange(count)
    return {
        "observations": numbers,
        "next_observations": numbers + 1,
        "rewards": numbers.astype(np.float32),
        "terminals": np.zeros(count, bool),
        "timeouts": numbers == count - 1,
        "unfinished": numbers == count - 1,
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rsTrL", "0>1 1>2T 3>4L"),
        ("rss", "0>1 1>2LU"),
        ("ssT", "0>1? 1>2T"),
        ("rsxssT", "0>1LU 3>4? 4>5T"),
        ("rsrT", "0>1LU 2>3T"),
        ("rTsT", "0>1T 2>3T"),
    ],
)
def test_no_step_spans_an_episode_end_a_reset_or_a_lost_row(text, expected):
    assert outline(steps_of(GYMNASIUM, gymnasium_rows(text))) == expected


def test_a_gymnasium_step_has_the_reward_of_the_row_that_it_leads_to():
    assert steps_of(GYMNASIUM, gymnasium_rows("rsT"))["rewards"].tolist() == [1, 2]


def test_a_trajectory_ends_by_its_discount_and_needs_a_next_row_unless_it_terminates():
    rows = numbered_rows(TRAJECTORY, 7)
    rows["step_type"] = [MID, MID, LAST, FIRST, MID, FIRST, MID]
    rows["next_step_type"] = [MID, LAST, FIRST, MID, MID, MID, LAST]
    rows["discount"] = [1, 1, 1, 1, 1, 1, 0]
    steps = steps_of(TRAJECTORY, rows)
    assert outline(steps) == "0>1? 1>2L 3>4LU 5>6 6>6T"
    assert steps["rewards"].tolist() == [0, 1, 3, 5, 6]


@settings(max_examples=50)
@given(st.text("rssTLx", min_size=1, max_size=20), SPLITS)
def test_steps_do_not_depend_on_how_the_rows_are_split(text, splits):
    rows = gymnasium_rows(text)
    assert as_lists(steps_of(GYMNASIUM, rows, splits)) == as_lists(steps_of(GYMNASIUM, rows))


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["rT", "rL", "rs", "rssT", "rsL", "rsss"]), min_size=1), SPLITS)
def test_rows_come_back_from_their_steps_however_those_are_batched(episodes, splits):
    rows = gymnasium_rows("".join(episodes))
    rows["reward"][rows[KIND] == RowKind.RESET] = 0
    (back,) = rows_of(steps_of(GYMNASIUM, rows), splits)
    for name in back.dtype.names:
        np.testing.assert_array_equal(back[name], rows[name], name)


@pytest.mark.parametrize("splits", [(), (1,)])
def test_a_step_after_an_end_gets_a_reset_even_from_the_same_observation(splits):
    steps = chain_of_steps(2)
    steps["terminals"][0] = True
    (rows,) = rows_of(steps, splits)
    assert rows["observation"].tolist() == [0, 1, 1, 2]
    assert np.flatnonzero(rows[KIND] == RowKind.RESET).tolist() == [0, 2]


@pytest.mark.parametrize("splits", [(), (2,)])
def test_a_step_that_begins_elsewhere_starts_a_new_episode(splits):
    steps = chain_of_steps(3)
    steps["observations"][2] = 7
    (rows,) = rows_of(steps, splits)
    assert rows["observation"].tolist() == [0, 1, 2, 7, 3]
    assert np.flatnonzero(rows[KIND] == RowKind.RESET).tolist() == [0, 3]


@pytest.mark.parametrize("splits", [(), (1, 16_383, 30_000)])
def test_a_dataset_keeps_the_writer_id_by_which_saved_replay_knows_it(splits):
    plan = plan_of(chain_of_steps(40_000), splits)
    assert plan.message_steps == [[16_383, 16_384, 7233]]
    assert plan.writer_of(0) == 69_605_683_422_556  # As release 0.1.0 computed it.


def test_a_dataset_that_differs_in_one_value_gets_another_writer_id():
    other = chain_of_steps(5)
    other["rewards"][4] += 1
    assert plan_of(other).writer_of(0) != plan_of(chain_of_steps(5)).writer_of(0)
