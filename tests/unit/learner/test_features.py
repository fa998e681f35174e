"""What the networks see of an observation: free of its units, or through a user's encoder."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from learner.algorithms import registry
from learner.networks.features import Features
from sluice_client.errors import ConfigError
from sluice_core.algorithms.sac import SacConfig
from sluice_core.spaces.leaves import observation_leaves
from tests.support.in_process import task_of
from tests.support.processes import tiny

CAMERA = {
    "id": "tests.toy_envs:AnySpaces-v0",
    "kwargs": {"observation": "camera_and_state", "action": "discrete"},
}


def features_of(space, frames=1, normalize=False, **config):
    tf.keras.utils.set_random_seed(0)
    leaves = [dataclasses.replace(leaf, frames=frames) for leaf in observation_leaves(space)]
    return Features(leaves, SacConfig(**config), normalize=normalize)


def test_each_entry_goes_onto_minus_one_to_one_unless_it_has_no_bounds():
    low = np.float32([100, -1e-6, -np.inf, 0, -1e10, 7])
    high = np.float32([300, 1e-6, np.inf, np.inf, 1e10, 7])
    features = features_of(spaces.Box(low, high), frames=2)
    seen = features([np.float32([[[100, 5e-7, 9, 9, 9, 7], [250, -1e-6, 3, 3, 3, 7]]])])
    assert seen.numpy().ravel() == pytest.approx([-1, 0.5, 9, 9, 9, 7, 0.5, -1, 3, 3, 3, 7])


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 255), (-1000, 3000)])
def test_an_image_of_floats_looks_as_its_bytes_do(low, high):
    shape = (2, 20, 21)  # Its channels come first.
    pixels = np.random.default_rng(0).integers(256, size=(3, *shape), dtype=np.uint8)
    as_bytes = features_of(spaces.Box(0, 255, shape, np.uint8))([pixels])
    floats = np.float32(low + (high - low) / 255 * pixels)
    as_floats = features_of(spaces.Box(low, high, shape))([floats])
    assert np.abs(as_bytes).max() > 0.1
    assert as_floats.numpy() == pytest.approx(as_bytes.numpy(), abs=1e-4)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 1e-7), (100, 300)])
def test_a_normalizer_gives_the_same_in_any_units_before_and_after_it_has_statistics(low, high):
    features = features_of(spaces.Box(low, high, (1,)), normalize=True)
    values = np.float32(low + (high - low) * np.array([[0.5], [1]]))
    assert features([values]).numpy().ravel() == pytest.approx([0, 1], abs=1e-4)
    features.update_normalizers({"observation": values}, np.arange(2))
    assert features([values]).numpy().ravel() == pytest.approx([-1, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("bound", "scale", "warns"), [(1000, True, True), (1000, False, False), (10, True, False)]
)
def test_bounds_that_are_far_too_loose_are_pointed_out(caplog, bound, scale, warns):
    features = features_of(spaces.Box(-bound, bound, (2,)), scale_observations=scale)
    features.warn_of_loose_bounds([tf.constant([[[-1.0, 5], [1, 5]]])])
    assert ("agent.scale_observations=false" in caplog.text) == warns


def test_dqns_target_starts_as_a_copy_of_the_users_encoder_with_its_frozen_weights():
    encoder = "tests.support.user_encoders:camera_and_state"
    weights = registry.build(task_of(tiny("dqn", env=CAMERA, agent__encoder=encoder))).weights
    online = [name for name in weights if name.startswith("encoder/user/")]
    assert len(online) == 8  # Two layers of two, and a norm of four.
    for name in online:
        np.testing.assert_array_equal(weights[f"target_{name}"], weights[name])


@pytest.mark.parametrize(
    ("encoder", "problem"),
    [
        ("resnett", "Choose one of auto, .* or give your own as module:function"),
        ("tests.support.user_encoders:missing", "no class or function 'missing'"),
        ("tests.support.user_encoders:not_a_network", "returned a function"),
        ("tests.support.user_encoders:not_flat", r"gave float32 of shape \(2, 36, 36, 1\)"),
        ("tests.support.user_encoders:wrong_key", "(?s)failed on a batch of .*lidar"),
        ("tests.support.user_encoders:without_onnx", "does not convert to ONNX"),
    ],
)
def test_an_encoder_that_cannot_work_is_refused(encoder, problem):
    with pytest.raises(ConfigError, match=problem):
        registry.build(task_of(tiny("dqn", env=CAMERA, agent__encoder=encoder)))


def test_a_users_lstm_acts_in_onnx_as_it_does_in_tensorflow():
    env = {"id": "Pendulum-v1", "frame_stack": 3}
    task = task_of(tiny("sac", env=env, agent__encoder="tests.support.user_encoders:over_frames"))
    trainer = registry.build(task)
    for variable in trainer.weights.values():  # New weights must reach into the loop.
        variable.assign(1.5 * variable)
    frames = np.random.default_rng(0).uniform(-1, 1, (2, 3, 3)).astype(np.float32)
    in_onnx = task.make_policy(trainer.policy.serialize()).act([frames], None)["action"]
    no_noise = [tf.zeros((2, *spec.shape[1:]), spec.dtype) for spec in trainer.policy.inputs[1:]]
    in_tensorflow = trainer.policy.act(tf.constant(frames), *no_noise)["action"]
    assert in_onnx[0] != in_onnx[1]
    assert in_onnx == pytest.approx(in_tensorflow.numpy(), abs=1e-5)
