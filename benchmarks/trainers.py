"""Runs Sluice's trainer, or a peer's, on HalfCheetah, in new processes and without evaluation."""

import tempfile
import time
from typing import Any, NamedTuple

from . import harness, peers

ROLLOUT_STEPS = 2048
# The steps between two reports. SAC's are a multiple of the updates that SBX makes in one call.
_REPORT_STEPS = {"ppo": ROLLOUT_STEPS, "sac": 128}


class Run(NamedTuple):
    """A training run that has ended.

    Attributes:
        seconds: The time from the start of its first process to the exit of its last.
        reports: Its reports of progress since its first update. Each has `time` and `env_steps`.
    """

    seconds: float
    reports: list[dict[str, Any]]


def train_sluice(agent: str, steps: int, *flags: str) -> Run:
    """Runs `sluice train` with the HalfCheetah preset of "ppo" or "sac"."""
    with tempfile.TemporaryDirectory() as run_dir:
        began = time.perf_counter()
        harness.sluice(
            "train",
            f"--config={agent}_halfcheetah",
            f"--run_dir={run_dir}",
            f"--max_steps={steps}",
            f"--set=learner.log_interval={_REPORT_STEPS[agent]}",
            "--set=learner.eval_interval=0",
            *flags,
        )
        seconds = time.perf_counter() - began
        return Run(seconds, [report for report in harness.metrics(run_dir) if report["updates"]])


def train_peer(script: str, agent: str, steps: int, *flags: str, warmup_steps: int = 0) -> Run:
    """Runs a script of `peers` with "ppo" or "sac". `steps` includes those of the warm-up."""
    # On these networks PyTorch's PPO is faster with one thread, and its SAC with its default.
    environment = {"OMP_NUM_THREADS": "1"} if (script, agent) == ("sb3", "ppo") else {}
    began = time.perf_counter()
    reports = peers.run(
        script,
        agent,
        *flags,
        f"--steps={steps}",
        f"--log_interval={_REPORT_STEPS[agent]}",
        f"--warmup_steps={warmup_steps}",
        **environment,
    )
    seconds = time.perf_counter() - began
    return Run(seconds, [report for report in reports if report["env_steps"] > warmup_steps])
