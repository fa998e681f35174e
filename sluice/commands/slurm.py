"""`sluice slurm`."""

import dataclasses
import logging
import math
import re
import subprocess
from pathlib import Path

import msgspec
from absl import flags as absl_flags

from replay_server.store import memory
from sluice.slurm import script as slurm_script
from sluice.slurm.script import Options
from sluice_client.errors import ConfigError, SluiceError
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import buffer_spec
from sluice_core.envs.task import Task, describe
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder, storage
from sluice_core.runs.resuming import starting_points

_log = logging.getLogger("sluice")

_SUBMIT_SECONDS = 60.0
_LEARNER_CPUS = 2
_SERVER_CPUS = 2
_HEADROOM_BYTES = 1e9
_MEMORY_OPTIONS = {"mem", "mem-per-cpu", "mem-per-gpu"}


def _define(flags: cli.Flags) -> None:
    flags.add_config("num_actors", "flush_interval", "max_steps", "seed")
    flags.add_text("run_dir", "The run's folder, which every node sees. An earlier run resumes.")
    flags.add_text("listen", "loopback (the default) for one node, or all to spread the roles.")
    flags.add_text("shards", "With --listen=all: replay servers (default 1).")
    flags.add_text("gpus", "GPUs on the learner's node.")
    flags.add_text("cpus", "CPUs on the learner's node (default: enough for its roles).")
    flags.add_text("memory", "Memory on the learner's node, such as 16G.")
    flags.add_text("time", "The time limit, as sbatch takes it.")
    flags.add_text("partition", "The partition.")
    flags.add_text("job_name", "The job's name (default sluice).")
    absl_flags.DEFINE_multi_string(
        "sbatch", [], "[ROLE:]--option[=value], any other option of sbatch", flag_values=flags
    )
    flags.add_switch("dry_run", "Print the batch script, and submit nothing.")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    output = cli.reserve_stdout()
    run_dir = flags.folder().absolute()
    config = flags.load_config(fallback=run_dir / run_folder.CONFIG)
    if flags.count("gpus"):
        config = _on_gpu(config)
    task = describe(config)
    starting_points(run_dir, task, quiet=True)
    script = slurm_script.render(config, run_dir, Path.cwd(), _groups(flags, task))
    if flags.dry_run:
        print(script, end="", file=output, flush=True)
        return 0
    with storage.saving(run_dir):
        run_dir.mkdir(parents=True, exist_ok=True)  # Slurm does not make its log's folder.
    job = _submit(script)
    _log.info("Submitted job %s. Its output will be in %s.", job, run_dir / slurm_script.LOG)
    print(job, file=output, flush=True)
    return 0


def _on_gpu(config: Config) -> Config:
    """A job that holds GPUs must not fall back to the CPU without a word."""
    if config.learner.device == "cpu":
        raise ConfigError("--gpus is given, but learner.device is cpu. Drop one of them.")
    return msgspec.structs.replace(
        config, learner=msgspec.structs.replace(config.learner, device="gpu")
    )


def _groups(flags: cli.Flags, task: Task) -> dict[str, Options]:
    """The sbatch options of each part of the job, by role."""
    listen, shards = flags.listen or "loopback", flags.count("shards") or 1
    if listen not in ("loopback", "all"):
        raise ConfigError(f"--listen must be loopback or all, but it is {listen!r}.")
    if listen == "loopback" and shards > 1:
        raise ConfigError("--shards spreads a run over nodes. Add --listen=all, or drop it.")
    actors = task.config.actors.count
    cpus = _LEARNER_CPUS + (_SERVER_CPUS + actors if listen == "loopback" else 0)
    groups: dict[str, Options] = {
        "learner": {"nodes": "1", "ntasks": "1", "cpus-per-task": str(flags.count("cpus") or cpus)}
    }
    if gpus := flags.count("gpus"):
        groups["learner"]["gres"] = f"gpu:{gpus}"
    if flags.memory is not None:
        if not re.fullmatch(r"[0-9]+[KMGT]?", flags.memory):
            raise ConfigError(f"--memory must be a size such as 16G, but it is {flags.memory!r}.")
        groups["learner"]["mem"] = flags.memory
    if listen == "all":
        groups["server"] = {
            "ntasks": str(shards),
            "cpus-per-task": str(_SERVER_CPUS),
            "mem-per-cpu": f"{math.ceil(_server_bytes(task) / _SERVER_CPUS / 2**20)}M",
        }
        groups["actor"] = {"ntasks": str(actors), "cpus-per-task": "1"}
    for options in groups.values():
        options["job-name"] = flags.job_name or "sluice"
        options |= {name: flags[name].value for name in ("time", "partition") if flags[name].value}
    for text in flags.sbatch:
        _add_option(groups, text)
    return groups


def _server_bytes(task: Task) -> float:
    # The login node's memory says nothing about that of the server's node.
    buffer = dataclasses.replace(buffer_spec(task.config), check_memory=False)
    return memory.estimate_bytes(buffer, memory.plan_blocks(buffer, task.layout)) + _HEADROOM_BYTES


def _add_option(groups: dict[str, Options], text: str) -> None:
    match = re.fullmatch(r"(?:(learner|server|actor):)?--([a-z][a-z-]*)(?:=(.*))?", text, re.DOTALL)
    if match is None:
        raise ConfigError(
            f"--sbatch takes a long option of sbatch, such as --sbatch=--account=lab, with "
            f"learner:, server: or actor: before it for one role. It got {text!r}."
        )
    role, name, value = match.groups()
    if role is not None and len(groups) == 1:
        raise ConfigError(f"On one node the roles share their options. Drop `{role}:` in --sbatch.")
    for options in [groups[role]] if role else groups.values():
        if name in _MEMORY_OPTIONS:  # sbatch takes only one of them.
            for other in _MEMORY_OPTIONS:
                options.pop(other, None)
        options[name] = value


def _submit(script: str) -> str:
    try:
        sbatch = subprocess.run(
            ["sbatch", "--parsable"], input=script, stdout=subprocess.PIPE, text=True,
            errors="surrogateescape", timeout=_SUBMIT_SECONDS,
        )  # fmt: skip
    except FileNotFoundError:
        raise ConfigError(
            "sbatch is not on PATH. Run this on a login node, or see the script with --dry_run."
        ) from None
    except subprocess.TimeoutExpired:
        raise SluiceError(
            f"sbatch did not answer in {_SUBMIT_SECONDS:g} s. "
            "See in squeue whether the job is there before submitting it again."
        ) from None
    if sbatch.returncode != 0:
        raise ConfigError(
            "sbatch refused the job, for the reason above. --dry_run shows what was asked for."
        )
    return sbatch.stdout.strip().rpartition("\n")[2].partition(";")[0]


COMMAND = cli.Command("Submits a run to Slurm, and prints the job's id.", _define, _run)
