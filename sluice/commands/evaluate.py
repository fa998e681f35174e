"""`sluice eval`."""

import contextlib
import json
from pathlib import Path
from typing import Any

import msgspec

from sluice_client.errors import ConfigError
from sluice_core.config.schema import Config
from sluice_core.envs.task import Task, describe, describe_without_policy
from sluice_core.evaluation import episodes
from sluice_core.policies import policy
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import checkpoints, exported
from sluice_core.runs.resuming import check_policy_fits

from .video import Recorder


def _define(flags: cli.Flags) -> None:
    flags.add_text("run_dir", "The folder of a training run.")
    flags.add_text("checkpoint", "latest (the default), best, a kept one's step, or its folder.")
    flags.add_text("policy", "An exported .onnx file, in place of --run_dir.")
    flags.add_text("episodes", "How many episodes to run (default 10).")
    flags.add_text("video", "Record the episodes to this .mp4 or .webm file.")
    flags.add_overrides("seed")
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    count = flags.count("episodes") or 10
    output = cli.reserve_stdout()
    task, player, steps = _from_file(flags) if flags.policy else _from_run(flags)
    with contextlib.ExitStack() as stack:
        filming: dict[str, Any] = {}
        if flags.video:
            recorder = stack.enter_context(Recorder(Path(flags.video).expanduser(), task.env))
            filming = {"after_env_call": recorder.film, "render": True}
        report = episodes.play(task, player, count, stop, **filming) | {"env_steps": steps}
    summary = (
        "Mean return {mean_return:,.1f} (deviation {std_return:,.1f}) over {episodes} episodes, "
        "at step {env_steps:,}."
    )
    print(json.dumps(report) if flags.json else summary.format(**report), file=output, flush=True)
    return 0


def _from_run(flags: cli.Flags) -> tuple[Task, policy.Policy, int]:
    checkpoint = checkpoints.choose(flags.folder(), flags.checkpoint)
    task = _task(flags, checkpoint.config())
    check_policy_fits(checkpoint, task)
    return task, task.make_policy(checkpoint.policy()), checkpoint.state["env_steps"]


def _from_file(flags: cli.Flags) -> tuple[Task, policy.Policy, int]:
    if flags.checkpoint:
        raise ConfigError("--policy and --checkpoint each say what acts. Give one.")
    file = exported.read(Path(flags.policy).expanduser())
    task = _task(flags, file.config, acting=False)
    return task, exported.ExportedPolicy(file.model, task.observations), file.env_steps


def _task(flags: cli.Flags, saved: Config, *, acting: bool = True) -> Task:
    """Overrides come after the curriculum, or its stages would undo them."""
    config = flags.load_config(msgspec.to_builtins(episodes.at_last_stage(saved)))
    return describe(config) if acting else describe_without_policy(config)


COMMAND = cli.Command(
    "Plays a checkpoint or an exported file, and reports its mean return.", _define, _run
)
