"""Trains Stable-Baselines3's SAC on Pendulum, with its replay on a Sluice server.

    sluice server --run_dir=runs/pendulum_replay
    python examples/sb3_sac.py          # In any Python that has sluice-client[sb3].

The replay outlasts this script and the server. A second run starts with the first one's steps.
"""

import argparse

from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sluice_client.adapters.sb3 import replay_buffer_class

parser = argparse.ArgumentParser(description="Trains SAC on Pendulum, with replay on a server.")
parser.add_argument("--address", default="localhost:8008", help="The server, as HOST:PORT.")
parser.add_argument("--steps", type=int, default=8000, help="The steps to collect and train for.")
parser.add_argument("--seed", type=int, default=0)
flags = parser.parse_args()

model = SAC(
    "MlpPolicy",
    "Pendulum-v1",
    replay_buffer_class=replay_buffer_class(flags.address),
    learning_rate=2e-3,
    policy_kwargs={"net_arch": [64, 64]},
    seed=flags.seed,
)
print(f"Replay holds {model.replay_buffer.size()} steps.")
model.learn(flags.steps)

test_env = make_vec_env("Pendulum-v1", seed=flags.seed)
mean_return, _ = evaluate_policy(model, test_env, n_eval_episodes=20)
print(f"Mean return: {mean_return:.0f}")  # A random policy gets about -1200.
