"""Nested actions, masks, units and a user's encoder, each learnt by a real run of a toy task."""

import shutil
import threading

import numpy as np
import pytest

from learner.algorithms import registry
from learner.saving import state
from learner.saving.export import Export
from sluice_core.evaluation import episodes
from sluice_core.runs import checkpoints, exported, storage
from tests.support import processes
from tests.support.in_process import task_of, train
from tests.support.matching_envs import IllegalAction
from tests.support.processes import tiny

QUICK = {"agent__learning_rate": 0.02, "agent__hidden_sizes": [16], "actors__envs_per_actor": 8}
PPO = QUICK | {
    "agent__rollout_steps": 200,
    "agent__batch_size": 100,
    "agent__epochs": 4,
    "agent__initial_log_std": -1.0,
    "learner__max_steps": 3000,
}
OFF_POLICY = QUICK | {
    "agent__batch_size": 64,
    "agent__steps_per_update": 4,
    "agent__updates_per_publish": 50,
    "learner__max_steps": 1600,
}


def matching(action, mask_in=None):
    kwargs = {"action": action, "mask_in": mask_in}
    env = {"id": "tests.support.matching_envs:Matching-v0", "kwargs": kwargs}
    return env | {"action_mask": "action_mask" if mask_in else None}


def score(config, policy):
    return episodes.play(task_of(config), policy, 200, threading.Event())["mean_return"]


def score_of(config, checkpoint):
    return score(config, task_of(config).make_policy(checkpoint.policy()))


def score_of_exports(config, checkpoint, folder):
    """Writes both exports, which check themselves against the checkpoint, and plays the file."""
    task = task_of(config)
    export = Export(task, checkpoint)
    export.write_saved_model(folder / "policy")
    export.write_onnx(folder / "policy.onnx")
    model = (folder / "policy.onnx").read_bytes()
    return score(config, exported.ExportedPolicy(model, task.observations, task.actions))


def test_ppo_learns_a_mixed_action_and_obeys_a_mask_in_info(tmp_path, run_dir):
    config = tiny("ppo", env=matching("mixed", "info"), learner__keep_checkpoints=2, **PPO)
    trained = train(run_dir, config)
    assert max(line["first_ratio_error"] for line in processes.metrics(run_dir)) < 1e-4
    untrained = checkpoints.verify(checkpoints.paths(run_dir)[0])
    assert score_of(config, untrained) < 0.85
    assert score_of(config, trained) > 0.95
    assert score_of_exports(config, trained, tmp_path) > 0.95


def test_ppo_learns_far_bounds_only_by_rescaling_which_a_format_1_checkpoint_lacks(tmp_path):
    config = tiny("ppo", env=matching("box"), learner__keep_checkpoints=2, **PPO)
    assert score_of(config, train(tmp_path / "new", config)) > 0.85

    first = checkpoints.verify(checkpoints.paths(tmp_path / "new")[0])
    staged = shutil.copytree(first.path, tmp_path / "staged")
    (staged / storage.MANIFEST).unlink()
    arrays = {name: array for name, array in first.arrays().items() if "rescaling" not in name}
    np.savez(staged / checkpoints.ARRAYS, **arrays)
    (tmp_path / "old" / checkpoints.FOLDER).mkdir(parents=True)
    final = tmp_path / "old" / checkpoints.FOLDER / first.path.name
    storage.commit_folder(staged, final, 1, {"state": first.state})
    resumed = train(tmp_path / "old", config)
    assert resumed.arrays()["rescaling/action/unit"] == 1
    assert score_of(config, resumed) < 0.3  # It stays at the lower bound.


def test_dqn_learns_several_choices_and_obeys_a_mask_in_the_observation(tmp_path, run_dir):
    config = tiny("dqn", env=matching("choices", "observation"), **OFF_POLICY)
    trained = train(run_dir, config)  # The task would have stopped the actor, in the warm-up too.
    assert score_of_exports(config, trained, tmp_path) > 0.95

    config["env"]["action_mask"] = None
    with pytest.raises(IllegalAction, match="is forbidden"):
        score_of_unmasked(config, trained)


def score_of_unmasked(config, checkpoint):
    """The score of the same weights in a policy that is built without the mask."""
    task = task_of(config)
    trainer = registry.build(task)
    state.start_from(checkpoint, trainer)
    return score(config, task.make_policy(trainer.policy.serialize()))


def test_sac_learns_nested_boxes_from_an_observation_with_far_bounds(tmp_path, run_dir):
    config = tiny("sac", env=matching("boxes"), agent__initial_temperature=0.02, **OFF_POLICY)
    trained = train(run_dir, config)
    assert score_of_exports(config, trained, tmp_path) > 0.8


def test_sac_stays_at_chance_on_an_observation_that_is_not_scaled(run_dir):
    config = tiny("sac", env=matching("boxes"), agent__initial_temperature=0.02, **OFF_POLICY)
    config["agent"]["scale_observations"] = False
    assert score_of(config, train(run_dir, config)) < 0.65


@pytest.mark.parametrize(
    ("encoder", "least", "most"),
    [("tests.support.user_encoders:PairEmbedding", 1, 1), ("auto", 0, 0.85)],
)
def test_a_linear_agent_learns_xor_only_with_the_users_encoder(
    tmp_path, run_dir, encoder, least, most
):
    changes = OFF_POLICY | {"agent__hidden_sizes": [], "learner__max_steps": 800}
    env = {"id": "tests.support.matching_envs:Xor-v0"}
    config = tiny("dqn", env=env, agent__encoder=encoder, **changes)
    assert least <= score_of(config, train(run_dir, config)) <= most
