"""What a job asks Slurm for: the sbatch options of each of its parts."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from replay_server.store import sizing
from sluice_client.errors import ConfigError
from sluice_core.config.to_replay_spec import buffer_spec
from sluice_core.envs.task import Task

# sbatch's long options, by name without the dashes. None is for an option that takes no value.
Options = dict[str, str | None]

_LEARNER_CPUS = 2
_SERVER_CPUS = 2
_SERVER_HEADROOM_BYTES = 1e9
_MEBIBYTE = 2**20
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")  # sbatch takes only one of them.
_EXTRA_OPTION = re.compile(
    r"(?:(?P<role>learner|server|actor):)?--(?P<name>[a-z][a-z-]*)(?:=(?P<value>.*))?", re.DOTALL
)


class ExtraOption(NamedTuple):
    """An option of sbatch that the user gave, for one role or, if `role` is None, for all."""

    role: str | None
    name: str
    value: str | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobRequest:
    """What the user asked for. None leaves a choice to Sluice or to Slurm.

    Attributes:
        spread: Whether each role has a part of the job to itself. If not, all share one node.
        shards: How many replay servers there are.
        cpus, gpus, memory: What the learner's node has.
    """

    job_name: str
    spread: bool = False
    shards: int = 1
    cpus: int | None = None
    gpus: int | None = None
    memory: str | None = None
    time: str | None = None
    partition: str | None = None
    extra_options: Sequence[ExtraOption] = ()


def parse_extra_option(flag: str, text: str) -> ExtraOption:
    """Parses `[ROLE:]--option[=value]`. Raises `ConfigError` for any other text."""
    match = _EXTRA_OPTION.fullmatch(text)
    if match is None:
        raise ConfigError(
            f"{flag} takes a long option of sbatch, such as {flag}=--account=lab, with "
            f"learner:, server: or actor: before it for one role. It got {text!r}."
        )
    return ExtraOption(match["role"], match["name"], match["value"])


def parse_memory_size(flag: str, text: str) -> str:
    """Checks that the text is a size as sbatch takes it. Raises `ConfigError` if it is not."""
    if not re.fullmatch(r"[0-9]+[KMGT]?", text):
        raise ConfigError(f"{flag} must be a size such as 16G, but it is {text!r}.")
    return text


def options_by_role(request: JobRequest, task: Task) -> dict[str, Options]:
    """Returns the options of each part of the job. A job on one node has only the learner's part.

    Raises `ConfigError` if a job on one node is asked for what only a spread one can have.
    """
    if not request.spread and request.shards > 1:
        raise ConfigError("--shards spreads a run over nodes. Add --listen=all, or drop it.")
    actor_count = task.config.actors.count
    parts = {"learner": _learner_options(request, actor_count)}
    if request.spread:
        parts["server"] = _server_options(request.shards, task)
        parts["actor"] = {"ntasks": str(actor_count), "cpus-per-task": "1"}
    for options in parts.values():
        options["job-name"] = request.job_name
        if request.time:
            options["time"] = request.time
        if request.partition:
            options["partition"] = request.partition
    for extra in request.extra_options:
        _add_extra_option(parts, extra)
    return parts


def _learner_options(request: JobRequest, actor_count: int) -> Options:
    default_cpus = _LEARNER_CPUS
    if not request.spread:
        default_cpus += _SERVER_CPUS + actor_count
    cpus = request.cpus or default_cpus
    options: Options = {"nodes": "1", "ntasks": "1", "cpus-per-task": str(cpus)}
    if request.gpus:
        options["gres"] = f"gpu:{request.gpus}"
    if request.memory is not None:
        options["mem"] = request.memory
    return options


def _server_options(shards: int, task: Task) -> Options:
    # The login node's memory says nothing about that of the server's node.
    buffer = dataclasses.replace(buffer_spec(task.config), check_memory=False)
    replay_bytes = sizing.estimate_bytes(buffer, sizing.plan_blocks(buffer, task.layout))
    bytes_per_cpu = (replay_bytes + _SERVER_HEADROOM_BYTES) / _SERVER_CPUS
    return {
        "ntasks": str(shards),
        "cpus-per-task": str(_SERVER_CPUS),
        "mem-per-cpu": f"{math.ceil(bytes_per_cpu / _MEBIBYTE)}M",
    }


def _add_extra_option(parts: dict[str, Options], extra: ExtraOption) -> None:
    if extra.role is not None and len(parts) == 1:
        raise ConfigError(
            f"On one node the roles share their options. Drop `{extra.role}:` in --sbatch."
        )
    roles = list(parts) if extra.role is None else [extra.role]
    for role in roles:
        options = parts[role]
        if extra.name in _MEMORY_OPTIONS:
            for name in _MEMORY_OPTIONS:
                options.pop(name, None)
        options[extra.name] = extra.value
