"""Factories of TF-Agents agents, as users write them."""

import numpy as np
import tensorflow as tf
from tf_agents.agents import DqnAgent, PPOClipAgent
from tf_agents.networks import actor_distribution_network, q_network, q_rnn_network, value_network


def _adam():
    return tf.keras.optimizers.Adam(1e-3)


def recurrent_dqn(time_step_spec, action_spec):
    """An agent whose policy has a state."""
    sizes = {"input_fc_layer_params": (8,), "lstm_size": (4,), "output_fc_layer_params": (8,)}
    network = q_rnn_network.QRnnNetwork(time_step_spec.observation, action_spec, **sizes)
    return DqnAgent(time_step_spec, action_spec, network, _adam())


def dqn_without_onnx(time_step_spec, action_spec):
    """An agent that does not convert, as ONNX has no operator for a Bessel function."""
    bessel = tf.keras.layers.Lambda(lambda x: tf.math.bessel_i0e(x) + x)
    network = q_network.QNetwork(
        time_step_spec.observation, action_spec, preprocessing_layers=bessel, fc_layer_params=(8,)
    )
    return DqnAgent(time_step_spec, action_spec, network, _adam())


def ppo(time_step_spec, action_spec):
    """An on-policy agent, whose collect policy has info."""
    observation_spec = time_step_spec.observation
    sizes = {"fc_layer_params": (8,)}
    return PPOClipAgent(
        time_step_spec,
        action_spec,
        _adam(),
        actor_distribution_network.ActorDistributionNetwork(observation_spec, action_spec, **sizes),
        value_network.ValueNetwork(observation_spec, **sizes),
        importance_ratio_clipping=0.2,
        num_epochs=2,
    )


def not_an_agent(time_step_spec, action_spec):
    return np.zeros(3)
