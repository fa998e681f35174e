"""The training runs of the learning table. Each gives its curve and its last policy's return."""

import dataclasses
import functools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from . import harness, peers

_EVALUATION_EPISODES = 20
_SAC_STEPS = 100_000
_SAC_WARMUP_STEPS = 10_000  # The RL Baselines3 Zoo's warm-up.
_SHORT_STEPS = 150_000
_KILLS = 5
_KILL_OFFSET_STEPS = 2500  # So that no kill comes right at a checkpoint.
_SHORT_RUN = (
    f"--max_steps={_SHORT_STEPS}",
    "--set=learner.eval_interval=0",
    "--set=learner.checkpoint_interval=10000",
)
ONE_ACTOR = ("--num_actors=1", "--set=actors.envs_per_actor=16", *_SHORT_RUN)
_EIGHT_ACTORS = ("--num_actors=8", "--set=actors.envs_per_actor=2", *_SHORT_RUN)


@dataclasses.dataclass(frozen=True)
class Result:
    """What one run learned. The field names are the keys of the saved JSON files.

    Attributes:
        steps: The steps at each point of the training curve.
        returns: The mean return at each point, in training and so with exploration.
        evaluated: The mean return of the last policy, on fresh seeds.
    """

    steps: list[int]
    returns: list[float]
    evaluated: float


def train(preset: str, *flags: str, folder: Path, seed: int, kills: int = 0) -> Result:
    """Trains a preset with Sluice. With `kills`, a short run is killed and resumed that often."""
    arguments = ("train", f"--config={preset}", f"--run_dir={folder}", f"--seed={seed}", *flags)
    for kill in range(1, kills + 1):
        kill_at(kill * _SHORT_STEPS // (kills + 1) + _KILL_OFFSET_STEPS, folder, arguments)
    harness.sluice(*arguments)
    lines = harness.metrics(str(folder))
    if kills and lines[-1]["start"] < kills:
        raise AssertionError(f"{folder} was resumed {lines[-1]['start']} times, not {kills}.")
    return _result(lines, harness.evaluate(str(folder), _EVALUATION_EPISODES))


def train_sb3_sac(*, folder: Path, seed: int) -> Result:
    """Trains Stable-Baselines3's SAC on HalfCheetah, which keeps nothing in `folder`."""
    *lines, last = peers.run(
        "sb3",
        "sac",
        f"--steps={_SAC_STEPS}",
        f"--warmup_steps={_SAC_WARMUP_STEPS}",
        "--envs=1",
        "--log_interval=1000",
        f"--seed={seed}",
        f"--eval_episodes={_EVALUATION_EPISODES}",
    )
    return _result(lines, last["evaluated"])


def _result(lines: list[dict[str, Any]], evaluated: float) -> Result:
    # Where a resume took steps again, the later line counts.
    curve = {line["env_steps"]: line["mean_return"] for line in lines}
    steps = sorted(step for step, value in curve.items() if value is not None)
    return Result(steps, [round(curve[step], 1) for step in steps], round(evaluated, 1))


def kill_at(steps: int, folder: Path, arguments: tuple[str, ...]) -> None:
    """Trains that far, and then ends every process of the run with SIGKILL."""
    command = [sys.executable, "-m", "sluice", *arguments]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        harness.await_steps(run, str(folder), steps)
        parent = psutil.Process(run.pid)
        family = [parent, *parent.children(recursive=True)]
        for process in family:
            process.kill()
    psutil.wait_procs(family, timeout=10)


# The cases of the table that are not just a preset. Any other case is a preset's name.
CASES: dict[str, Callable[..., Result]] = {
    "sac_100k": functools.partial(
        train,
        "sac_halfcheetah",
        f"--max_steps={_SAC_STEPS}",
        f"--set=replay.warmup_steps={_SAC_WARMUP_STEPS}",
    ),
    "sb3_sac_100k": train_sb3_sac,
    "hopper_1_actor": functools.partial(train, "ppo_hopper", *ONE_ACTOR),
    "hopper_8_actors": functools.partial(train, "ppo_hopper", *_EIGHT_ACTORS),
    "hopper_killed": functools.partial(train, "ppo_hopper", *ONE_ACTOR, kills=_KILLS),
}
