"""Observations with unusual keys go through both exports, and both dataset formats."""

import threading

import numpy as np
import pytest
from tf_agents.policies.py_tf_eager_policy import SavedModelPyTFEagerPolicy
from tf_agents.trajectories import time_step

from learner.algorithms import registry
from learner.progress.counters import Progress
from learner.saving import state
from learner.saving.export import Export
from sluice.datasets import checking
from sluice.datasets.columns import of_task
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.evaluation import episodes
from sluice_core.runs import checkpoints, exported
from sluice_core.spaces import leaves
from tests.support.datasets import export, write_journal
from tests.support.odd_keys import SPACES, odd_keys
from tests.support.processes import tiny


@pytest.mark.parametrize("keys", SPACES)
def test_a_policy_exports_in_both_formats(tmp_path, keys):
    config = tiny("sac", env=odd_keys(keys))
    task = make_task(loader.load(config))
    trainer = registry.build(task)
    trainer.weights["untrained"].assign(0)
    checkpoint = checkpoints.verify(state.save(tmp_path, task, trainer, Progress(), 0, 0))
    exporter = Export(task, checkpoint)
    exporter.write_onnx(tmp_path / "policy.onnx")
    exporter.write_saved_model(tmp_path / "policy")

    trained = task.make_policy(checkpoint.policy())
    from_file = exported.ExportedPolicy(
        (tmp_path / "policy.onnx").read_bytes(), task.observations, task.actions
    )
    expected = episodes.play(task, trained, 1, threading.Event())["returns"]
    assert episodes.play(task, from_file, 1, threading.Event())["returns"] == pytest.approx(
        expected
    )

    loaded = SavedModelPyTFEagerPolicy(str(tmp_path / "policy"), load_specs_from_pbtxt=True)
    observation = SPACES[keys].sample()
    arrays = [leaf.extract(observation) for leaf in task.observations]
    if keys != "text":
        observation = leaves.nest(task.observations, arrays)
    action = loaded.action(time_step.restart(observation)).action
    batch = [array[None] for array in arrays]
    assert action == pytest.approx(trained.act(batch, None)["action"][0], abs=1e-5)


@pytest.mark.parametrize("output", ["steps.npz", "steps-v0"])
@pytest.mark.parametrize("keys", SPACES)
def test_a_dataset_gives_each_key_its_own_values_back(tmp_path, run_dir, keys, output):
    config = tiny("sac", env=odd_keys(keys))
    task = make_task(loader.load(config))

    def fill(columns):
        for number, leaf in enumerate(task.observations):
            columns[leaf.field.name][:] = number / 64

    write_journal(run_dir, config, "rssT", fill)
    dataset = export(run_dir, tmp_path / output)
    if output == "steps-v0":
        assert dataset[0].observations.keys() == dataset.observation_space.keys()
    (steps,) = checking.open_steps(tmp_path / output, of_task(task), task.env)
    for number, leaf in enumerate(task.observations):
        array = steps[leaf.field.name.replace("observation", "observations", 1)]
        np.testing.assert_array_equal(array, np.full((3, 2), number / 64))
