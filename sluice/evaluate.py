"""`sluice eval`."""

import json

import numpy as np

from sluice_core import checkpoints, cli, environments, run_folder, spaces
from sluice_core.environments import Task
from sluice_core.errors import DataError
from sluice_core.policy import Policy
from sluice_core.stopping import StopRequest
from sluice_core.waiting import Wait


def _define(flags: cli.Flags) -> None:
    flags.add_text("run_dir", "The folder of a training run.")
    flags.add_text("episodes", "How many episodes to run (default 10).")
    flags.add_overrides("seed")
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    count = flags.count("episodes") or 10
    output = cli.reserve_stdout()
    checkpoint = checkpoints.require_latest(flags.folder())
    task = environments.describe(flags.load_config(checkpoint.config_path))
    run_folder.check_policy_fits(checkpoint, task.layout)
    returns, lengths = zip(*_play(task, Policy(checkpoint.policy()), count, stop), strict=True)
    report = {
        "mean_return": float(np.mean(returns)),
        "episodes": count,
        "std_return": float(np.std(returns)),
        "mean_length": float(np.mean(lengths)),
        "returns": returns,
        "env_steps": checkpoint.state["env_steps"],
    }
    summary = (
        "Mean return {mean_return:,.1f} (deviation {std_return:,.1f}) over {episodes} episodes, "
        "at step {env_steps:,}."
    )
    print(json.dumps(report) if flags.json else summary.format(**report), file=output, flush=True)
    return 0


def _play(task: Task, policy: Policy, count: int, stop: StopRequest) -> list[tuple[float, int]]:
    """Whole episodes, one after another, each from a seed of its own, with no noise."""
    results: list[tuple[float, int]] = []
    with environments.make(task.env) as env:
        for seed in (np.random.SeedSequence(task.config.seed).generate_state(count) >> 1).tolist():
            observation, total, steps, ended = env.reset(seed=seed)[0], 0.0, 0, False
            wait = Wait("an episode to end (env.max_episode_steps sets a limit)", stop=stop,
                        quiet_seconds=15.0)  # fmt: skip
            while not ended:
                wait.check()
                arrays = [
                    leaf.extract(observation).astype(leaf.field.dtype)[None]
                    for leaf in task.observations
                ]
                action = spaces.for_environment(
                    task.action_space, policy.act(arrays, None)["action"]
                )
                observation, reward, terminated, truncated, _ = env.step(action[0])
                total, steps = total + np.asarray(reward, float).item(), steps + 1
                ended = terminated or truncated
            if not np.isfinite(total):
                raise DataError(
                    f"reward is not finite in episode {len(results)}. Fix the environment."
                )
            results.append((total, steps))
    return results


COMMAND = cli.Command("Runs a run's latest checkpoint, and reports its mean return.", _define, _run)
