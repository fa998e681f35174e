import json
import shutil
import sys

import cv2
import numpy as np
import onnxruntime
import pytest
from tf_agents.policies.py_tf_eager_policy import SavedModelPyTFEagerPolicy
from tf_agents.trajectories import time_step

from learner.algorithms import registry
from learner.progress.counters import Progress
from learner.saving import export, state
from learner.saving.export_check import random_observations
from sluice_client.errors import SluiceError
from sluice_core.runs import checkpoints
from sluice_core.spaces import leaves
from sluice_core.spaces.actions import fitted
from tests.support import processes
from tests.support.in_process import task_of
from tests.support.processes import finished, report, tiny

USER_ENCODER = "tests.support.user_encoders:camera_and_state"
# Between them: each agent with each encoder, and each kind of observation and of action.
CASES = [
    ("ppo", "simple", "gray", "discrete", {"env__frame_stack": 2}),
    ("ppo", "nature_cnn", "colour", "matrix", {}),
    ("ppo", USER_ENCODER, "camera_and_state", "choices", {}),
    ("ppo", "resnet", "camera_and_state", "integers", {}),
    ("ppo", "auto", "nested", "scalar", {"agent__recurrent_size": 5}),
    ("ppo", "auto", "scalar", "unbounded", {}),
    ("sac", "simple", "camera_and_state", "matrix", {}),
    ("sac", "nature_cnn", "planes", "scalar", {}),
    ("sac", USER_ENCODER, "camera_and_state", "scalar", {}),
    ("sac", "resnet", "gray", "integers", {}),
    ("sac", "auto", "tuple", "matrix", {"env__frame_stack": 3}),
    ("dqn", "simple", "colour", "discrete", {}),
    ("dqn", "nature_cnn", "camera_and_state", "discrete", {}),
    ("dqn", "resnet", "planes", "discrete", {"agent__dueling": False}),
    ("dqn", "flatten", "discrete", "choices", {}),
]
WITHOUT_TENSORFLOW = """
import pathlib, sys, numpy, onnxruntime
for model in pathlib.Path(sys.argv[1]).glob("*.onnx"):
    session = onnxruntime.InferenceSession(model)
    action = session.run(["action"], dict(numpy.load(model.with_suffix(".npz"))))[0]
    numpy.save(model.with_suffix(".npy"), action)
assert "tensorflow" not in sys.modules and "sluice_core" not in sys.modules
"""


def checkpoint_of(folder, config):
    """A task, and a checkpoint whose weights and normalizers are far from where they start."""
    task = task_of(config)
    rng = np.random.default_rng(0)
    algorithm = registry.build(task)
    for name, variable in algorithm.weights.items():
        value = variable.numpy()
        if name.startswith("rescaling"):
            continue
        if name.startswith("normalizer") or "variance" in variable.name:
            variable.assign(rng.uniform(0.5, 2, value.shape))
        else:
            spread = 1 / np.sqrt(max(np.prod(value.shape[:-1]), 4))
            variable.assign(
                0 if name == "untrained" else value + rng.normal(0, spread, value.shape)
            )
    folder.mkdir()
    return task, checkpoints.verify(state.save(folder, task, algorithm, Progress(), 0, 0))


def any_spaces(agent, observation, action, **changes):
    kwargs = {"observation": observation, "action": action}
    return tiny(agent, env={"id": "tests.toy_envs:AnySpaces-v0", "kwargs": kwargs}, **changes)


@pytest.mark.parametrize(
    "cases", [CASES[2::3], pytest.param(CASES, marks=pytest.mark.long)], ids=["some", "all"]
)
def test_onnx_acts_as_the_live_policy_on_1000_observations_without_tensorflow(tmp_path, cases):
    wanted = []
    rng = np.random.default_rng(1)
    for number, (agent, encoder, observation, action, more) in enumerate(cases):
        config = any_spaces(agent, observation, action, agent__encoder=encoder, **more)
        task, checkpoint = checkpoint_of(tmp_path / str(number), config)
        exporter = export.Export(task, checkpoint)
        exporter.write_onnx(tmp_path / f"{number}.onnx")
        inputs = [random_observations(leaf, 1000, rng) for leaf in task.observations]
        recurrent_state = rng.random((1000, 5), np.float32)
        if "agent__recurrent_size" in more:
            inputs.append(recurrent_state)
        np.savez(tmp_path / f"{number}.npz", **dict(zip(exporter.names, inputs, strict=True)))
        live = exporter.trained_outputs(inputs)["action"].numpy()
        wanted.append((task.action_space, fitted(task.action_space, live)))
    with processes.Process(sys.executable, "-c", WITHOUT_TENSORFLOW, tmp_path) as process:
        process.succeeds()
    for number, (space, actions) in enumerate(wanted):
        got = np.load(tmp_path / f"{number}.npy")
        assert got.shape == actions.shape and all(space.contains(got[i, ...]) for i in range(1000))
        if got.dtype.kind == "f":
            assert np.abs(got - actions).max() < 1e-4, cases[number]
        else:
            assert np.count_nonzero(got != actions) <= 1, cases[number]
    assert sum(len(np.unique(actions, axis=0)) > 1 for _, actions in wanted) >= len(cases) - 3
    with_dict = [case[2] for case in cases].index("camera_and_state")
    assert sorted(np.load(tmp_path / f"{with_dict}.npz")) == ["camera", "state"]


@pytest.mark.parametrize("more", [{}, {"agent__recurrent_size": 5}])
def test_tf_agents_loads_the_saved_model_as_a_policy(tmp_path, more):
    task, checkpoint = checkpoint_of(
        tmp_path / "run", any_spaces("ppo", "nested", "matrix", **more)
    )
    exporter = export.Export(task, checkpoint)
    exporter.write_saved_model(tmp_path / "policy")
    loaded = SavedModelPyTFEagerPolicy(str(tmp_path / "policy"), load_specs_from_pbtxt=True)
    seen = [random_observations(leaf, 1, np.random.default_rng(0)) for leaf in task.observations]
    first = time_step.restart(leaves.nest(task.observations, [array[0] for array in seen]))
    action = loaded.action(first, loaded.get_initial_state(1)).action
    recurrent_state = [np.zeros((1, 5), np.float32)] if more else []
    live = exporter.trained_outputs(seen + recurrent_state)["action"].numpy()
    assert action == pytest.approx(fitted(task.action_space, live)[0], abs=1e-5)


def test_both_exports_give_each_part_of_a_nested_action(tmp_path):
    task, checkpoint = checkpoint_of(tmp_path / "run", any_spaces("ppo", "scalar", "mixed"))
    exporter = export.Export(task, checkpoint)
    exporter.write_onnx(tmp_path / "policy.onnx")
    exporter.write_saved_model(tmp_path / "policy")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    names = ["action/a%2Fb c", "action/gear", "action/7/0", "action/7/1"]
    assert sorted(output.name for output in session.get_outputs()) == sorted(names)
    force, gear, keys, choices = session.run(names, {"observation": np.float64([0.5])})
    assert task.action_space.contains(
        {"a/b c": force[0], "gear": gear[0], 7: (keys[0], choices[0])}
    )
    loaded = SavedModelPyTFEagerPolicy(str(tmp_path / "policy"), load_specs_from_pbtxt=True)
    action = loaded.action(time_step.restart(np.array(0.5))).action
    assert action["a/b c"] == pytest.approx(force[0])
    assert (action["gear"], action["7"][1].tolist()) == (gear[0], choices[0].tolist())


def test_a_file_that_acts_otherwise_is_refused(tmp_path):
    exporter = export.Export(*checkpoint_of(tmp_path / "run", tiny("sac")))
    right = exporter._act
    exporter._act = lambda *inputs: {"action": right(*inputs)["action"] + 1e-3}
    with pytest.raises(SluiceError, match="does not act as the checkpoint"):
        exporter.write_onnx(tmp_path / "policy.onnx")


def test_the_command_exports_a_kept_checkpoint_that_eval_plays_and_films(tmp_path, run_dir):
    env = {"id": "Pendulum-v1", "max_episode_steps": 9, "frame_stack": 2}
    checkpoint_of(run_dir, tiny("ppo", env=env, agent__recurrent_size=4))
    file, folder, video = (tmp_path / name for name in ("p.onnx", "policy", "100%d.mp4"))
    flags = f"--run_dir={run_dir}", f"--output={file}", f"--saved_model={folder}"
    missing = finished("export", *flags, "--checkpoint=7")
    assert missing.wait() == 2 and "Its steps are 0" in missing.output
    lines = finished("export", *flags, "--checkpoint=0").succeeds().output.splitlines()
    assert len(lines) == 2 and (folder / "saved_model.pb").exists()
    played = report("eval", f"--run_dir={run_dir}", "--episodes=2")["returns"]
    shutil.rmtree(run_dir)
    filmed = finished("eval", f"--policy={file}", "--episodes=2", f"--video={video}", "--json")
    assert json.loads(filmed.succeeds().stdout)["returns"] == pytest.approx(played, abs=1e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == [video.name, file.name, folder.name]
    film = cv2.VideoCapture(str(video.rename(tmp_path / "v.mp4")))
    assert film.get(cv2.CAP_PROP_FRAME_COUNT) == 20
    file.write_bytes(file.read_bytes()[:-900])
    assert "not a whole file" in finished("eval", f"--policy={file}").output


def test_a_policy_that_was_trained_without_a_mask_is_not_evaluated_with_one(run_dir):
    kwargs = {"action": "choices", "mask_in": "observation"}
    env = {"id": "tests.support.matching_envs:Matching-v0", "kwargs": kwargs}
    checkpoint_of(run_dir, tiny("dqn", env=env))
    refused = finished("eval", f"--run_dir={run_dir}", "--set=env.action_mask=action_mask")
    assert refused.wait() == 2
    assert "was not trained with that mask" in refused.output
