import numpy as np
import pytest
import tensorflow as tf

from learner.networks.layers import Gru
from learner.networks.normalizers import RewardScaler, RunningMoments
from learner.networks.optimizers import Optimizer


def test_a_constant_reward_scales_to_a_twentieth_and_never_sticks_at_the_clip():
    scaler = RewardScaler(0.99)
    is_step = np.arange(20 * 1001) % 1001 != 0
    scaled = []
    for part in np.array_split(is_step, 40):
        scaler.update(np.zeros(len(part), int), np.ones(len(part)), part)
        scaled.append(scaler.scale(np.ones(1))[0])
    assert max(scaled) < 1 and scaled[-1] == pytest.approx(0.05, abs=0.005)


def test_running_moments_match_those_of_all_the_data():
    data = np.random.default_rng(0).normal(5, 3, (100, 2))
    moments = RunningMoments((2,))
    for part in np.split(data, [1, 1, 30]):
        moments.update(part)
    assert moments.variables["mean"].numpy() == pytest.approx(data.mean(axis=0))
    assert moments.variables["variance"].numpy() == pytest.approx(data.var(axis=0))


def test_each_environment_has_its_own_return_which_a_reset_clears():
    scaler = RewardScaler(gamma=0.5)
    scaler.update(
        sources=np.array([0, 1, 0, 0, 0]),
        rewards=np.array([4.0, 10.0, 1.0, 0.0, 3.0]),
        is_step=np.array([True, True, True, False, True]),
    )
    assert scaler.moments.variables["mean"].numpy() == pytest.approx(np.mean([4, 10, 3, 3]))


def test_normalized_values_are_clipped_at_ten_deviations():
    moments = RunningMoments((1,))
    moments.update(np.array([[1.0], [5.0]]))
    normalized = moments.normalize(tf.constant([[7.0], [1000.0], [-1000.0]]))
    assert normalized.numpy().ravel() == pytest.approx([2, 10, -10])


def test_the_optimizer_clips_all_gradients_by_their_joint_norm():
    weights = {"a": tf.Variable(0.0), "b": tf.Variable(0.0)}
    optimizer = Optimizer("adam", weights, learning_rate=0.1, max_gradient_norm=1.0)
    with tf.GradientTape() as tape:
        loss = 30 * weights["a"] + 40 * weights["b"]
    optimizer.minimize(tape, loss)
    # After one step, Adam's first moment is a tenth of the gradient.
    assert optimizer.state["adam/m/a"].numpy() == pytest.approx(0.06, rel=1e-5)
    assert optimizer.state["adam/m/b"].numpy() == pytest.approx(0.08, rel=1e-5)
    assert weights["a"].numpy() == pytest.approx(-0.1, rel=1e-4)


def test_a_gru_takes_the_stored_state_only_at_a_start_or_where_none_is_carried():
    gru = Gru(input_size=1, state_size=1)
    for layer in gru.layers.values():
        layer.kernel.assign(tf.zeros_like(layer.kernel))
    stored = tf.constant([[[1.0], [50.0], [2.0]]])
    states = gru.unroll(
        tf.zeros((3, 1)), stored, follows_previous=tf.constant([[True, True, False]])
    )
    kept = 0.731059  # With no weights, each step keeps sigmoid(1) of the state.
    assert states.numpy().ravel() == pytest.approx([kept, kept**2, 2 * kept], rel=1e-5)
