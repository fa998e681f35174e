"""TF-Agents' `PPOLearner` on `SequenceStream`s."""

import sys

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.specs import tensor_spec
from tf_agents.train.ppo_learner import PPOLearner
from tf_agents.trajectories import time_step

from sluice import BlockObserver, ReplayServer, SequenceStream, SluiceError
from sluice_client.wire.tables import NORMALIZATION_TABLE, TRAINING_TABLE
from tests.support import steps
from tests.support.processes import ROOT, Process

REPLAY = {"sequence_length": 4, "read_once": True, "feed_normalization_table": True}


def make_agent():
    observation = tf.TensorSpec((1,))
    action = tensor_spec.BoundedTensorSpec((), tf.int64, 0, 1)
    return PPOClipAgent(
        time_step.time_step_spec(observation),
        action,
        tf.keras.optimizers.SGD(),
        actor_net=ActorDistributionNetwork(observation, action, fc_layer_params=()),
        value_net=ValueNetwork(observation, fc_layer_params=()),
        num_epochs=1,
        compute_value_and_advantage_in_train=False,
        update_normalizers_in_train=False,
        train_step_counter=tf.Variable(0, dtype=tf.int64),
    )


def test_each_policy_trains_and_normalizes_on_its_own_steps_however_many_are_spare(tmp_path):
    agent = make_agent()
    spec = agent.collect_data_spec
    step = tf.nest.map_structure(lambda leaf: np.ones(leaf.shape, leaf.dtype.as_numpy_dtype), spec)
    trained_on = []

    def record(sample, _loss):
        batch, _info = sample
        tf.numpy_function(lambda seen: trained_on.extend(seen.flat), [batch.observation], [])

    options = {"sequence_length": 4, "batch_size": 2, "data_spec": spec}
    with (
        ReplayServer({"replay": REPLAY}) as server,
        BlockObserver(server) as observer,
        SequenceStream(server, table=TRAINING_TABLE, **options) as training,
        SequenceStream(server, table=NORMALIZATION_TABLE, **options) as normalization,
    ):
        learner = PPOLearner(
            str(tmp_path),
            agent.train_step_counter,
            agent,
            lambda: training.as_rollout_dataset(agent.preprocess_sequence),
            normalization.as_rollout_dataset,
            num_samples=2,
            num_epochs=2,
            minibatch_size=8,
            shuffle_buffer_size=16,
            after_train_strategy_step_fn=record,
        )
        with pytest.raises(SluiceError, match="The rollout has 0 sequences"):
            training.next_rollout(2)
        for policy, step_count in enumerate([50, 7, 23, 9]):
            for _ in range(step_count):
                observer(step._replace(observation=np.float32([policy])))
            observer.flush()
            training.next_rollout(2)
            normalization.next_rollout(2)
            trained_on.clear()
            learner.run()
            assert trained_on == [policy] * 32
            _count, mean, *_ = agent._observation_normalizer.variables
            assert mean[0].numpy() == pytest.approx(policy / 2, abs=1e-3)


def test_a_table_that_is_read_many_times_has_no_rollouts():
    with (
        ReplayServer({}) as server,
        SequenceStream(server, sequence_length=2, batch_size=1) as stream,
        pytest.raises(SluiceError, match=r"Set replay\.read_once"),
    ):
        stream.next_rollout(1)


def test_reading_ahead_for_a_learner_ends_when_its_iterator_is_dropped_or_its_stream_closed():
    spec = {"reward": tf.TensorSpec(())}
    with (
        ReplayServer({"replay": REPLAY}) as server,
        SequenceStream(server, sequence_length=2, batch_size=1, data_spec=spec) as stream,
    ):
        # This is how `PPOLearner` reads.
        dataset = tf.data.Dataset.counter().flat_map(lambda _: stream.as_rollout_dataset().take(1))
        steps.write(server, steps.episodes([4]))
        stream.next_rollout(1)
        waiting = iter(dataset)
        next(waiting)
        del waiting
        stream.close()
        with pytest.raises(tf.errors.FailedPreconditionError):
            next(iter(dataset))


@pytest.mark.long
def test_the_example_trains_on_a_whole_rollout_and_exits():
    with Process(sys.executable, ROOT / "examples/ppo_learner.py", "--iterations=1") as example:
        assert "64 updates" in example.succeeds().stdout
    assert "AutoGraph could not" not in example.output
