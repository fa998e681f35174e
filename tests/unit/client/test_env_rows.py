"""The rows that a recorder makes of resets and steps, with no server."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from sluice_client.adapters.gymnasium.env_rows import EnvRows
from sluice_client.wire.layout import RowKind
from sluice_client.wire.message import Episode

BOX = spaces.Box(-9, 9, (1,), np.float32)
ZEROS = np.zeros((2, 1))


def pair(mode):
    """The rows of two environments that have just been reset."""
    rows = EnvRows(BOX, BOX, 2, mode)
    rows.after_reset(ZEROS)
    return rows


def step(rows, reward=(1, 10), terminated=(0, 0), truncated=(0, 0), observation=ZEROS, info=None):
    result = (observation, np.array(reward), terminated, truncated, info or {})
    return rows.after_step(rows.before_step(ZEROS), result)


def test_an_episodes_result_counts_neither_an_autoreset_nor_an_abandoned_episode():
    rows = pair(AutoresetMode.NEXT_STEP)
    assert step(rows, terminated=(1, 0))[0].episodes == [Episode(0, 1.0, 1)]
    [call] = step(rows, terminated=(1, 0))  # As from a simulator that repeats its last values.
    assert call.kinds.tolist() == [RowKind.RESET, RowKind.STEP] and call.episodes == []
    rows.after_reset(ZEROS, mask=[False, True])
    step(rows)
    assert step(rows, truncated=(1, 1))[0].episodes == [Episode(0, 2.0, 2), Episode(1, 20.0, 2)]


def test_a_reset_straight_after_an_episodes_end_takes_the_place_of_the_autoreset():
    rows = pair(AutoresetMode.NEXT_STEP)
    step(rows, terminated=(1, 1))
    rows.after_reset(ZEROS, mask=[True, False])
    assert step(rows)[0].kinds.tolist() == [RowKind.STEP, RowKind.RESET]


def test_a_step_after_an_episodes_end_is_refused_and_names_the_environment():
    rows = pair(AutoresetMode.DISABLED)
    step(rows, terminated=(0, 1))
    with pytest.raises(ValueError, match=r"environments \[1\].*reset\(\)"):
        step(rows)


def test_no_transition_spans_a_step_whose_result_was_refused():
    rows = pair(AutoresetMode.NEXT_STEP)
    with pytest.raises(ValueError, match=r"observation has shape \(2, 3\)"):
        step(rows, observation=np.zeros((2, 3)))
    with pytest.raises(ValueError, match="No episode is running"):
        step(rows)
    rows.after_reset(ZEROS)
    assert step(rows)[0].kinds.tolist() == [RowKind.STEP, RowKind.STEP]


@pytest.mark.parametrize(
    ("action", "problem"),
    [(np.zeros(2), r"action has shape \(2,\)"), (ZEROS + np.nan, "action is not finite")],
)
def test_a_bad_action_is_refused_before_the_step_and_the_episode_goes_on(action, problem):
    rows = pair(AutoresetMode.NEXT_STEP)
    with pytest.raises(ValueError, match=problem):
        rows.before_step(action)
    assert step(rows)[0].kinds.tolist() == [RowKind.STEP, RowKind.STEP]


def test_an_action_is_copied_before_the_environment_can_change_it():
    action = np.ones((2, 1), np.float32)
    [copied] = pair(AutoresetMode.NEXT_STEP).before_step(action)
    action[:] = 0
    assert copied.tolist() == [[1], [1]]


def test_same_step_without_the_final_observation_is_refused():
    with pytest.raises(ValueError, match="final_obs"):
        step(pair(AutoresetMode.SAME_STEP), truncated=(1, 0))


@pytest.mark.parametrize(("final", "warnings"), [(0.0, 1), (5.0, 0)])
def test_a_final_observation_that_a_reset_may_have_overwritten_is_reported_once(
    final, warnings, caplog
):
    rows = pair(AutoresetMode.SAME_STEP)
    for _ in range(2):
        step(rows, truncated=(1, 0), info={"final_obs": [np.array([final]), None]})
    assert caplog.text.count("reuses its arrays") == warnings


def test_a_space_without_a_fixed_size_is_refused_by_its_path():
    space = spaces.Dict(mission=spaces.Text(9))
    with pytest.raises(ValueError, match="observation/mission is a Text"):
        EnvRows(space, BOX, None, AutoresetMode.DISABLED)
