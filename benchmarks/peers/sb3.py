"""Trains Stable-Baselines3 on HalfCheetah, and prints its progress as lines of JSON.

It runs in the peers' environment. The settings are Stable-Baselines3's defaults, which have the
networks, epochs and batches of Sluice's presets.
"""

import argparse
import json
import time

from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

_ENV = "HalfCheetah-v5"
_ROLLOUT_STEPS = 2048


class _Report(BaseCallback):
    """Prints a line at every `interval` steps, once those steps have been trained on."""

    def __init__(self, interval: int) -> None:
        super().__init__()
        self._interval = interval

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        steps = self.model.num_timesteps
        if steps and steps % self._interval == 0:
            episodes = self.model.ep_info_buffer
            latest_return = episodes[-1]["r"] if episodes else None
            line = {"env_steps": steps, "time": time.time(), "mean_return": latest_return}
            print(json.dumps(line), flush=True)

    _on_training_end = _on_rollout_start


def main() -> None:
    """Trains, and then evaluates if `--eval_episodes` is given."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=("ppo", "sac"))
    for name in ("steps", "log_interval", "envs", "seed", "warmup_steps", "eval_episodes"):
        parser.add_argument(f"--{name}", type=int, default=0)
    flags = parser.parse_args()
    envs = make_vec_env(_ENV, flags.envs, seed=flags.seed)
    if flags.agent == "ppo":
        steps = _ROLLOUT_STEPS // flags.envs
        model = PPO("MlpPolicy", VecNormalize(envs), n_steps=steps, seed=flags.seed, device="cpu")
    else:
        warmup = flags.warmup_steps
        model = SAC("MlpPolicy", envs, learning_starts=warmup, seed=flags.seed, device="cpu")
    model.learn(flags.steps, _Report(flags.log_interval))
    if flags.eval_episodes:
        fresh = make_vec_env(_ENV, seed=1000)
        mean_return, _ = evaluate_policy(model, fresh, flags.eval_episodes)
        print(json.dumps({"evaluated": mean_return}))


if __name__ == "__main__":
    main()
