import itertools

import numpy as np
import pytest
import tensorflow as tf

from learner.loops.transitions import TransitionExtractor
from learner.networks.encoders import Encoder
from sluice import SequenceStream
from sluice_client.network.connection import Connection
from sluice_client.reading.decoding import decode
from sluice_client.wire.blocks import INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import Layout
from sluice_core.spaces.images import MINIMUM_SIZE
from tests.support import processes
from tests.support.in_process import system, train
from tests.support.processes import tiny

STACKED = {"id": "tests.toy_envs:Film-v0", "frame_stack": 3}
STACKS = [(0, 0, 0), (0, 0, 1), (0, 1, 2), (1, 2, 3), (2, 3, 4), (3, 4, 5)]


def convolved_size(encoder, height, width):
    """How many numbers the encoder's convolutions leave of an image."""
    # Traced, because oneDNN's kernels make up an output for an image that is too small.
    convolve = tf.function(encoder._convolve, autograph=False)
    try:
        traced = convolve.get_concrete_function(tf.TensorSpec((2, height, width, 3)))
    except ValueError as error:
        if "Negative dimension size" not in str(error):
            raise
        return 0
    return traced.output_shapes[1]


@pytest.mark.parametrize(("kind", "size"), MINIMUM_SIZE.items())
def test_an_encoders_stated_minimum_is_the_least_that_works(kind, size):
    encoder = Encoder(kind, size, size + 7, 3)
    assert encoder(tf.ones((2, size, size + 7, 3))).numpy().any()
    assert convolved_size(encoder, size, size) > 0
    assert convolved_size(encoder, size - 1, size) == 0
    assert convolved_size(encoder, size, size - 1) == 0


def test_frames_are_stored_once_and_read_back_as_the_stacks_that_the_policy_saw(run_dir):
    config = tiny("sac", env=STACKED, replay__block_length=7)
    with system(run_dir, config) as (learner, server), Connection(server.address) as connection:
        learner.train()
        block_format = learner._coordinator.block_format
        rows = decode(
            block_format, [chunk for chunk, _ in connection.draw("training_table", 100, 30)]
        )
        with SequenceStream(server, sequence_length=2, batch_size=300) as stream:
            pairs = next(iter(stream.as_dataset()))
    extractor = TransitionExtractor(block_format, learner._task.observations, 1, 0.5)
    batch = extractor.gather(rows, extractor.starts(rows))
    expected = set(itertools.pairwise(STACKS))
    for found in (np.stack([batch["before/0"], batch["after/0"]], 1), pairs.observation.numpy()):
        assert found.dtype == np.uint8
        assert {tuple(map(tuple, pair)) for pair in found[..., 0, 0].tolist()} == expected
    assert {m.columns["observation"].shape[2:] for m in processes.journaled(run_dir)} == {(4, 4)}


def test_a_stack_whose_older_frames_were_evicted_is_never_sampled():
    block_format = BlockFormat(Layout("gymnasium", ()), context=4, length=5, frame_stack=3)
    rows = {
        INDEX: np.array([PADDING] * 4 + [50, 51, 52, 53, 54]),
        KIND: np.array([2] * 4 + [0] * 5),
    }
    assert rows[INDEX][block_format.window_starts(rows, 2)].tolist() == [52, 53]


def test_ppo_trains_on_the_stacks_that_it_acted_on(run_dir):
    env = {"id": "tests.toy_envs:AnySpaces-v0", "frame_stack": 3}
    env["kwargs"] = {"observation": "camera_and_state", "action": "matrix"}
    train(run_dir, tiny("ppo", env=env, agent__learning_rate=0.003))
    assert max(line["first_ratio_error"] for line in processes.metrics(run_dir)) < 1e-4
