"""The updater makes a round of updates on whatever columns an algorithm has."""

import numpy as np
import tensorflow as tf

from learner.updates.devices import Devices
from learner.updates.updater import Updater
from sluice_core.config import loader
from tests.support.processes import tiny


def test_a_prioritized_round_gives_each_examples_error_whatever_its_columns_are_called():
    config = loader.load(
        tiny("sac", agent__batch_size=2, replay__prioritized=True, learner__compile=False)
    )

    def update(batch):
        return tf.reduce_mean(batch["cost"])[None], batch["cost"]

    one_device = Devices(tf.distribute.get_strategy())
    updater = Updater(config, one_device, update, loss_names=("loss",), trained={})
    metrics, errors = updater({"cost": np.float32([[1, 2], [3, 4], [5, 6]])}, updates=2)
    assert metrics == {"loss": 2.5}
    assert errors.tolist() == [[1, 2], [3, 4]]
