"""Runs Sluice's trainer, or a peer's, on HalfCheetah, in new processes and without evaluation."""

import tempfile
import time
from typing import Any, NamedTuple

from sluice_core.algorithms.sac import SacConfig
from sluice_core.config import loader

from . import harness, peers

ROLLOUT_STEPS = 2048
# The steps between two reports. SAC's are a multiple of the updates that SBX makes in one call.
_REPORT_STEPS = {"ppo": ROLLOUT_STEPS, "sac": 128}
_SBX_FLAG = "--library=sbx"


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


def sac_warmup_steps() -> int:
    """The steps that Sluice's SAC preset makes before its first update."""
    return loader.load("sac_halfcheetah").replay.warmup_steps


def train_sbx_ppo(steps: int, *, envs: int) -> Run:
    """Runs SBX's PPO with that many environments."""
    return train_peer("sb3", "ppo", steps, _SBX_FLAG, f"--envs={envs}")


def train_sbx_sac(steps: int, *, warmup_steps: int) -> Run:
    """Runs SBX's SAC. It is fastest with many updates in a call, so it makes as many as Sluice."""
    agent = loader.load("sac_halfcheetah").agent
    assert isinstance(agent, SacConfig)
    flags = (_SBX_FLAG, "--envs=1", f"--updates_per_call={agent.updates_per_publish}")
    return train_peer("sb3", "sac", steps, *flags, warmup_steps=warmup_steps)


def train_peer(script: str, agent: str, steps: int, *flags: str, warmup_steps: int = 0) -> Run:
    """Runs a script of `peers` with "ppo" or "sac". `steps` includes those of the warm-up."""
    # On these networks PyTorch's PPO is faster with one thread, and its SAC with its default.
    # SBX shares the script, and its PPO is as fast either way.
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
