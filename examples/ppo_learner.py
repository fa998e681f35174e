"""TF-Agents' `PPOLearner` on `SequenceStream`s, with each policy trained on its own steps.

python examples/ppo_learner.py
"""

import functools
import tempfile

import tensorflow as tf
from absl import app, flags
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.environments import suite_gym
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.train import actor
from tf_agents.train.ppo_learner import PPOLearner
from tf_agents.train.utils import spec_utils, train_utils

from sluice import BlockObserver, ReplayServer, SequenceStream

ITERATIONS = flags.DEFINE_integer("iterations", 20, "Rounds of collecting and training.")

SEQUENCE_LENGTH = 128
BATCH_SIZE = 2
NUM_SAMPLES = 4  # The batches in one rollout.
ROLLOUT_STEPS = NUM_SAMPLES * BATCH_SIZE * SEQUENCE_LENGTH
# It must divide ROLLOUT_STEPS, or `PPOLearner` carries minibatches over to its next run.
MINIBATCH_SIZE = 64
REPLAY = {"sequence_length": SEQUENCE_LENGTH, "read_once": True, "feed_normalization_table": True}


def make_agent(env: object) -> PPOClipAgent:
    """A PPO agent that leaves advantages and normalizers to its learner."""
    observation_spec, action_spec, time_step_spec = spec_utils.get_tensor_specs(env)
    agent = PPOClipAgent(
        time_step_spec,
        action_spec,
        tf.keras.optimizers.Adam(1e-3),
        actor_net=ActorDistributionNetwork(observation_spec, action_spec, fc_layer_params=(64, 64)),
        value_net=ValueNetwork(observation_spec, fc_layer_params=(64, 64)),
        importance_ratio_clipping=0.2,
        num_epochs=1,
        use_gae=True,
        use_td_lambda_return=True,
        normalize_rewards=False,
        compute_value_and_advantage_in_train=False,
        update_normalizers_in_train=False,
        train_step_counter=train_utils.create_train_step(),
    )
    agent.initialize()
    return agent


def main(_: list[str]) -> None:
    """Collects and trains in turn, with a replay server that it starts itself."""
    env = suite_gym.load("CartPole-v1")
    agent = make_agent(env)
    open_stream = functools.partial(
        SequenceStream,
        sequence_length=SEQUENCE_LENGTH,
        stride_length=SEQUENCE_LENGTH,
        batch_size=BATCH_SIZE,
        data_spec=agent.collect_data_spec,
    )
    with (
        tempfile.TemporaryDirectory() as root_dir,
        ReplayServer({"replay": REPLAY}) as server,
        BlockObserver(server) as observer,
        open_stream(server, table="training_table") as training,
        open_stream(server, table="normalization_table") as normalization,
    ):
        learner = PPOLearner(
            root_dir,
            agent.train_step_counter,
            agent,
            experience_dataset_fn=lambda: training.as_rollout_dataset(agent.preprocess_sequence),
            normalization_dataset_fn=normalization.as_rollout_dataset,
            num_samples=NUM_SAMPLES,
            num_epochs=4,
            minibatch_size=MINIBATCH_SIZE,
            shuffle_buffer_size=ROLLOUT_STEPS,
        )
        collector = actor.Actor(
            env,
            PyTFEagerPolicy(agent.collect_policy, use_tf_function=True),
            agent.train_step_counter,
            steps_per_run=ROLLOUT_STEPS,
            observers=[observer],
            metrics=actor.eval_metrics(buffer_size=10),
        )
        for _iteration in range(ITERATIONS.value):
            collector.run()
            observer.flush()
            training.next_rollout(NUM_SAMPLES)
            normalization.next_rollout(NUM_SAMPLES)
            learner.run()
            print(f"{learner.train_step_numpy} updates, return {collector.metrics[0].result():.0f}")


if __name__ == "__main__":
    app.run(main)
