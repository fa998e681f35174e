"""An ordinary TF-Agents PPO setup for CartPole, with nothing of Sluice in it.

`ppo_flushing_observer.py` and `ppo_block_observer.py` each run it with one of Sluice's observers.
"""

import tensorflow as tf
from absl import flags
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.environments import suite_gym
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.train import actor
from tf_agents.train.utils import spec_utils

ITERATIONS = flags.DEFINE_integer("iterations", 20, "Rounds of collecting and training.")
FLUSH_INTERVAL = flags.DEFINE_integer("flush_interval", 24, "The most calls in one flush.")

TABLES = ["training_table", "normalization_table"]
SEQUENCE_LENGTH = 100
BATCH_SIZE = 128


class CartPolePpo:
    """A CartPole environment, and a PPO agent to train on it."""

    def __init__(self) -> None:
        self._env = suite_gym.load("CartPole-v1")
        observation_spec, action_spec, time_step_spec = spec_utils.get_tensor_specs(self._env)
        self.agent = PPOClipAgent(
            time_step_spec,
            action_spec,
            tf.keras.optimizers.Adam(1e-3),
            actor_net=ActorDistributionNetwork(
                observation_spec, action_spec, fc_layer_params=(64, 64)
            ),
            value_net=ValueNetwork(observation_spec, fc_layer_params=(64, 64)),
            importance_ratio_clipping=0.2,
            num_epochs=2,
            use_gae=True,
            update_normalizers_in_train=False,
        )
        self._train = tf.function(self.agent.train, reduce_retracing=True)

    def collector(self, observer: object) -> actor.Actor:
        """An actor whose every `run` takes 512 steps, and gives each to the observer."""
        return actor.Actor(
            self._env,
            PyTFEagerPolicy(self.agent.collect_policy, use_tf_function=True),
            self.agent.train_step_counter,
            steps_per_run=512,
            observers=[observer],
            metrics=actor.eval_metrics(buffer_size=10),
        )

    def learn(
        self, collector: actor.Actor, training: tf.data.Dataset, normalization: tf.data.Dataset
    ) -> None:
        """Trains on one rollout's sequences, updates the normalizers, and prints the return."""
        sequences = 0
        for batch in training:
            self._train(batch)
            sequences += len(batch.reward)
        for batch in normalization:
            self.agent.update_observation_normalizer(batch.observation)
            self.agent.update_reward_normalizer(batch.reward)
        print(f"trained on {sequences} sequences, return {collector.metrics[0].result():.0f}")
