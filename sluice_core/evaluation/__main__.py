"""The program that evaluates one checkpoint for the learner, while training goes on.

It writes the result into the checkpoint's folder. If the environment hangs, SIGALRM ends it.
"""

import os
import signal
import sys
from pathlib import Path

from sluice_core.config import settings
from sluice_core.envs.task import make_task
from sluice_core.processes import cli
from sluice_core.processes.flags import Flags
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints

from . import episodes, results

_NICENESS = 10  # Training comes first.
_SLACK_SECONDS = 5.0  # Added to a step's time-out, as this process yields to training.
# Two results can be compared only if these keys, and the seed, were the same.
_CONDITION_KEYS = ("env.randomize", "env.max_episode_steps", "learner.eval_episodes")
# These count only where they are set, so results from before they existed stay comparable.
_OPTIONAL_ENV_KEYS = ("auto_fire", "vector", "action_mask")


def _define(flags: Flags) -> None:
    flags.add_text("checkpoint", "The checkpoint's folder.")


def _run(flags: Flags, stop: StopRequest) -> int:
    os.nice(_NICENESS)
    checkpoint = checkpoints.verify(Path(flags.checkpoint))
    config = episodes.at_last_stage(checkpoint.config())
    task = make_task(config)
    policy = task.make_policy(checkpoint.policy())

    def restart_alarm(_env: object = None) -> None:
        # SIGALRM ends the process even while it is in native code.
        signal.setitimer(signal.ITIMER_REAL, task.env.step_timeout_seconds + _SLACK_SECONDS)

    restart_alarm()
    count = config.learner.eval_episodes
    result = episodes.play(task, policy, count, stop, after_env_call=restart_alarm)
    signal.alarm(0)

    result["env_steps"] = checkpoint.state["env_steps"]
    result["updates"] = checkpoint.state["updates"]
    result["conditions"] = settings.select(config, _CONDITION_KEYS) | {"seed": str(config.seed)}
    keys_in_use = [f"env.{key}" for key in _OPTIONAL_ENV_KEYS if getattr(task.env, key)]
    result["conditions"] |= settings.select(config, keys_in_use)
    results.write_result(checkpoint.path, result)
    return 0


if __name__ == "__main__":
    command = cli.Command("Evaluates one checkpoint for the learner.", _define, _run)
    cli.main("python -m sluice_core.evaluation", command, sys.argv[1:])
