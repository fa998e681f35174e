"""Trains Stable-Baselines3 with its own replay or with Sluice's, and prints the speed and return.

It runs in the environment of `scripts/test-adapters`. With `--address` it first empties the buffer
sb3_sac or sb3_dqn of that server. SAC has the settings of `examples/sb3_sac.py`.
"""

import argparse
import json
import time

import torch
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sluice_client.adapters.sb3 import replay_buffer_class

_DQN_OPTIONS = {
    "batch_size": 128,
    "learning_starts": 1000,
    "target_update_interval": 128,
    "exploration_fraction": 0.2,
}
_TASKS = {"sac": (SAC, "Pendulum-v1", 8000, {}), "dqn": (DQN, "CartPole-v1", 30_000, _DQN_OPTIONS)}


def main() -> None:
    """Trains one model, and prints one line of JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=_TASKS)
    parser.add_argument("--address", help="A Sluice server. Without one, replay is in the process.")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    torch.set_num_threads(1)

    algorithm, env, steps, options = _TASKS[flags.agent]
    buffer_class = None
    if flags.address is not None:
        buffer_class = replay_buffer_class(flags.address, buffer=f"sb3_{flags.agent}")
    model = algorithm(
        "MlpPolicy",
        env,
        replay_buffer_class=buffer_class,
        learning_rate=2e-3,
        policy_kwargs={"net_arch": [64, 64]},
        seed=flags.seed,
        device="cpu",
        **options,
    )
    model.replay_buffer.reset()

    began = time.monotonic()
    cpu_began = time.process_time()
    model.learn(steps)
    result = {
        "steps_per_second": round(steps / (time.monotonic() - began), 1),
        "steps_per_cpu_second": round(steps / (time.process_time() - cpu_began), 1),
    }
    mean_return, _ = evaluate_policy(model, make_vec_env(env, seed=flags.seed), 20)
    print(json.dumps(vars(flags) | result | {"mean_return": round(mean_return)}))


if __name__ == "__main__":
    main()
