"""Trains Stable-Baselines3, or SBX, on HalfCheetah, and prints its progress as JSON.

It runs in the peers' environment. SBX is Stable-Baselines3 on JAX. The settings are the defaults,
which have the networks, epochs and batches of Sluice's presets.
"""

import argparse
import importlib
import json
import time

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

_ENV = "HalfCheetah-v5"
_ROLLOUT_STEPS = 2048
_LIBRARIES = ("stable_baselines3", "sbx")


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
    parser.add_argument("--library", choices=_LIBRARIES, default=_LIBRARIES[0])
    parser.add_argument("--updates_per_call", type=int, default=1, help="Of SAC.")
    for name in ("steps", "log_interval", "envs", "seed", "warmup_steps", "eval_episodes"):
        parser.add_argument(f"--{name}", type=int, default=0)
    flags = parser.parse_args()
    envs = make_vec_env(_ENV, flags.envs, seed=flags.seed)
    library = importlib.import_module(flags.library)
    common = {"seed": flags.seed, "device": "cpu"}
    if flags.agent == "ppo":
        steps = _ROLLOUT_STEPS // flags.envs
        model = library.PPO("MlpPolicy", VecNormalize(envs), n_steps=steps, **common)
    else:
        model = library.SAC(
            "MlpPolicy",
            envs,
            learning_starts=flags.warmup_steps,
            train_freq=flags.updates_per_call,
            gradient_steps=flags.updates_per_call,
            **common,
        )
    model.learn(flags.steps, _Report(flags.log_interval))
    if flags.eval_episodes:
        fresh = make_vec_env(_ENV, seed=1000)
        mean_return, _ = evaluate_policy(model, fresh, flags.eval_episodes)
        print(json.dumps({"evaluated": mean_return}))


if __name__ == "__main__":
    main()
