"""A user's fields whose names are those of the columns that a prioritized table adds."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from sluice import ReplayServer, SequenceStream, SluiceError
from tests.support import steps

Step = collections.namedtuple("Step", "step_type key weight block sluice")


@pytest.fixture(scope="module")
def stream():
    step = Step(np.int32(1), np.int32(7), np.float32(8), {"key": 9}, {"weight": 10})
    with ReplayServer({"replay": {"prioritized": True}}) as server:
        steps.write(server, [step] * 40)
        with SequenceStream(server, sequence_length=2, batch_size=3) as stream:
            yield stream


def test_numpy_batches_have_the_users_fields_and_sluices_under_other_names(stream):
    batch = next(stream.as_numpy())
    for name, value in {"key": 7, "weight": 8, "block/key": 9, "sluice/weight": 10}.items():
        assert batch[name].tolist() == [[value] * 2] * 3
    assert batch["sluice/sluice/weight"] == pytest.approx([1] * 3)
    stream.update_priorities(batch["sluice/key"], [1.0] * 3)


def test_a_dataset_has_the_users_fields_in_the_batch_and_sluices_beside_it(stream):
    dataset = stream.as_dataset()
    for batch, info in (next(iter(dataset)), tf.function(lambda: next(iter(dataset)))()):
        assert isinstance(batch, Trajectory)
        assert batch.key.numpy().tolist() == [[7, 7]] * 3
        assert batch.weight.numpy().tolist() == [[8, 8]] * 3
        assert batch.block["key"].numpy().tolist() == [[9, 9]] * 3
        assert info["weight"].numpy() == pytest.approx([1] * 3)
        stream.update_priorities(info["key"], [1.0] * 3)


def test_keys_that_were_cast_as_jax_does_are_refused(stream):
    keys = next(stream.as_numpy())["sluice/key"]
    with pytest.raises(SluiceError, match=r"The keys are int32.*keep them in NumPy"):
        stream.update_priorities(keys.astype(np.int32), [1.0] * 3)
