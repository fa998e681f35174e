"""Runs TF-Agents' own PPO or SAC example on HalfCheetah, and prints its progress as lines of JSON.

The examples keep their own settings, but do not evaluate. They load MuJoCo through mujoco-py, which
is unmaintained, so they are given Gymnasium's HalfCheetah-v5 like every other side.
"""

import argparse
import json
import time

import gymnasium
import numpy as np
import reverb
import tensorflow as tf
from tf_agents.environments import suite_mujoco
from tf_agents.environments.py_environment import PyEnvironment
from tf_agents.examples.ppo.schulman17 import train_eval_lib as ppo
from tf_agents.examples.sac.haarnoja18 import sac_train_eval as sac
from tf_agents.specs import ArraySpec, BoundedArraySpec
from tf_agents.trajectories import time_step

from replay_server.backend import listener

_ROLLOUT_STEPS = 2048


class _HalfCheetah(PyEnvironment):
    """Gymnasium's HalfCheetah for TF-Agents. It prints a line at every `log_interval` steps."""

    def __init__(self, log_interval: int) -> None:
        super().__init__(handle_auto_reset=True)
        self._env = gymnasium.make("HalfCheetah-v5")
        self._steps = 0
        self._log_interval = log_interval

    def observation_spec(self) -> ArraySpec:
        return ArraySpec(self._env.observation_space.shape, np.float32)

    def action_spec(self) -> BoundedArraySpec:
        return BoundedArraySpec(self._env.action_space.shape, np.float32, -1, 1)

    def _reset(self) -> time_step.TimeStep:
        observation, _ = self._env.reset()
        return time_step.restart(observation.astype(np.float32))

    def _step(self, action: np.ndarray) -> time_step.TimeStep:
        if self._steps and self._steps % self._log_interval == 0:  # Those have been trained on.
            print(json.dumps({"env_steps": self._steps, "time": time.time()}), flush=True)
        self._steps += 1
        observation, reward, _, truncated, _ = self._env.step(action)
        make_time_step = time_step.truncation if truncated else time_step.transition
        return make_time_step(observation.astype(np.float32), reward)


class _LoopbackServer(reverb.Server):
    """Reverb's server, which by itself would listen on every interface."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__(*arguments, **keywords)
        listener.restrict(self.port, loopback_only=True)


def main() -> None:
    """Runs the example, with its environment and its server swapped for those above."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=("ppo", "sac"))
    for name in ("steps", "log_interval", "warmup_steps"):
        parser.add_argument(f"--{name}", type=int, default=0)
    flags = parser.parse_args()
    suite_mujoco.load = lambda _: _HalfCheetah(flags.log_interval)
    reverb.Server = _LoopbackServer
    if flags.agent == "ppo":
        ppo.train_eval(".", num_iterations=flags.steps // _ROLLOUT_STEPS, eval_interval=0)
    else:
        sac.train_eval(
            ".",
            tf.distribute.get_strategy(),
            initial_collect_steps=flags.warmup_steps,
            num_iterations=flags.steps - flags.warmup_steps + 1,
            eval_interval=0,
        )


if __name__ == "__main__":
    main()
