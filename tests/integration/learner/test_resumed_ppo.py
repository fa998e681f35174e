import shutil

import numpy as np

from sluice_core.runs import checkpoints
from tests.support.in_process import train
from tests.support.processes import tiny
from tests.support.repeating_env import EPISODE_STEPS


def test_ppo_that_gets_the_same_steps_after_a_resume_ends_exactly_as_an_unbroken_run(tmp_path):
    # Each rollout ends with its episodes, so that the resume cuts none short.
    rollout_steps = 16 * EPISODE_STEPS
    config = tiny(
        "ppo",
        env={"id": "tests.support.repeating_env:Repeating-v0"},
        agent__rollout_steps=rollout_steps,
        learner__max_steps=4 * rollout_steps,
        learner__checkpoint_interval=2 * rollout_steps,
    )
    unbroken = train(tmp_path / "unbroken", config)
    halfway = checkpoints.choose(tmp_path / "unbroken", str(2 * rollout_steps))
    shutil.copytree(halfway.path, tmp_path / "resumed" / checkpoints.FOLDER / halfway.path.name)

    resumed = train(tmp_path / "resumed", config)

    assert resumed.state["start"] == 1
    np.testing.assert_equal(resumed.arrays(), unbroken.arrays())
