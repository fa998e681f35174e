"""An agent that Sluice does not ship, TF-Agents' TD3, for `agent.type: custom` in td3.yaml.

Sluice runs it as it does its own agents: with actors, saved replay, and a run that can resume.

cd examples && sluice train --config=td3.yaml --run_dir=../runs/td3
"""

import tensorflow as tf
from tf_agents.agents.ddpg.actor_network import ActorNetwork
from tf_agents.agents.ddpg.critic_network import CriticNetwork
from tf_agents.agents.td3.td3_agent import Td3Agent


def make_agent(time_step_spec, action_spec, layers=(64, 64), learning_rate=1e-3):
    """Makes the agent. Sluice passes the environment's specs, and the config's `agent.kwargs`."""
    observation_spec = time_step_spec.observation
    return Td3Agent(
        time_step_spec,
        action_spec,
        actor_network=ActorNetwork(observation_spec, action_spec, fc_layer_params=layers),
        critic_network=CriticNetwork((observation_spec, action_spec), joint_fc_layer_params=layers),
        actor_optimizer=tf.keras.optimizers.legacy.Adam(learning_rate),
        critic_optimizer=tf.keras.optimizers.legacy.Adam(learning_rate),
        exploration_noise_std=0.3,
        target_update_tau=0.01,
        actor_update_period=2,
        gamma=0.98,
    )
