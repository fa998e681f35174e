import numpy as np
import pytest
import tensorflow as tf

from learner.saving.finite_check import FiniteCheck
from learner.trainer import Diverged


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64, tf.complex64])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_weight_that_stops_being_finite_is_named(dtype, value):
    bias = tf.Variable([0.0, 1.0], dtype=dtype)
    weights = {"count": tf.Variable(3), "kernel": tf.Variable([[3e38, 3e38]]), "bias": bias}
    check = FiniteCheck(weights)
    check({"loss": 1.0})

    bias.assign([0.0, value])
    with pytest.raises(Diverged, match="bias"):
        check({"loss": 1.0})


def test_a_loss_that_is_not_finite_is_named():
    check = FiniteCheck({})
    check({"actor_loss": 0.0})
    with pytest.raises(Diverged, match="critic_loss"):
        check({"actor_loss": 0.0, "critic_loss": np.nan})
