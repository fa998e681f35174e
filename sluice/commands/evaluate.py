"""`sluice eval`, which plays a checkpoint or an exported policy and reports its returns."""

import json
from typing import Any, NamedTuple

import msgspec

from sluice.video import VideoRecorder
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.envs import info_metrics
from sluice_core.envs.task import Task, make_task, make_task_without_policy
from sluice_core.evaluation import episodes
from sluice_core.policies.policy import Policy
from sluice_core.processes import cli, config_flags, flag_types
from sluice_core.processes.flags import Flags
from sluice_core.processes.stdout import reserve_stdout
from sluice_core.processes.stopping import StopRequest
from sluice_core.resuming import check_policy_fits
from sluice_core.runs import checkpoints, exported

_SUMMARY = (
    "Mean return {mean_return:,.1f} (deviation {std_return:,.1f}) over {episodes} episodes, "
    "at step {env_steps:,}."
)


class _TrainedPolicy(NamedTuple):
    task: Task
    policy: Policy
    env_steps: int  # How many steps it was trained for.


def _define(flags: Flags) -> None:
    flags.add("run_dir", flag_types.absolute_path, "The folder of a training run.")
    flags.add_text("checkpoint", "latest (the default), best, a kept one's step, or its folder.")
    flags.add("policy", flag_types.absolute_path, "An exported .onnx file, in place of --run_dir.")
    flags.add_count("episodes", "How many episodes to run (default 10).", default=10)
    flags.add("video", flag_types.absolute_path, "Record the episodes to this .mp4 or .webm file.")
    config_flags.add_overrides(flags, "seed")
    flags.add_switch("json", "Print one JSON object.")


def _run(flags: Flags, stop: StopRequest) -> int:
    results = reserve_stdout()
    trained = _load_exported(flags) if flags.policy else _load_checkpoint(flags)
    report = _play(flags, trained, stop)
    report["env_steps"] = trained.env_steps
    text = json.dumps(report) if flags.json else _summary(report)
    print(text, file=results, flush=True)
    return 0


def _summary(report: dict[str, Any]) -> str:
    summary = _SUMMARY.format(**report)
    if report["cut_off_episodes"]:
        summary += f" {report['cut_off_episodes']} of them did not end, and had to be cut off."
    for name, mean in info_metrics.among(report).items():
        summary += f"\n{name}: {'no value' if mean is None else format(mean, '.4g')}"
    return summary


def _load_checkpoint(flags: Flags) -> _TrainedPolicy:
    checkpoint = checkpoints.choose(flags.required("run_dir"), flags.checkpoint)
    task = make_task(_evaluation_config(flags, checkpoint.config()))
    check_policy_fits(checkpoint, task)
    policy = task.make_policy(checkpoint.policy())
    return _TrainedPolicy(task, policy, checkpoint.state["env_steps"])


def _load_exported(flags: Flags) -> _TrainedPolicy:
    if flags.checkpoint:
        raise ConfigError("--policy and --checkpoint each say what acts. Give one.")
    file = exported.read(flags.policy)
    task = make_task_without_policy(_evaluation_config(flags, file.config))
    policy = exported.ExportedPolicy(file.model, task.observations, task.actions)
    return _TrainedPolicy(task, policy, file.env_steps)


def _evaluation_config(flags: Flags, saved: Config) -> Config:
    """Returns the saved config at its curriculum's last stage, with the flags' overrides.

    The overrides come after the curriculum, or its stages would undo them.
    """
    last_stage = msgspec.to_builtins(episodes.at_last_stage(saved))
    config = loader.load(last_stage, config_flags.overrides(flags))
    if _mask_key(config) not in (None, _mask_key(saved)):
        raise ConfigError(
            f"env.action_mask is {_mask_key(config)}, but this policy was not trained with that "
            "mask, and would not obey it. Train with that key set."
        )
    return config


def _mask_key(config: Config) -> str | None:
    return config.env.action_mask if config.env else None


def _play(flags: Flags, trained: _TrainedPolicy, stop: StopRequest) -> dict[str, Any]:
    if flags.video is None:
        return episodes.play(trained.task, trained.policy, flags.episodes, stop)
    with VideoRecorder(flags.video, trained.task.env) as recorder:
        return episodes.play(
            trained.task,
            trained.policy,
            flags.episodes,
            stop,
            after_env_call=recorder.add_frame,
            render=True,
        )


COMMAND = cli.Command(
    "Plays a checkpoint or an exported file, and reports its mean return.", _define, _run
)
