"""What a job asks Slurm for: the sbatch options of each of its parts."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from sluice import server_memory
from sluice_client.errors import ConfigError
from sluice_core.envs.task import Task

from .options import Options, excluded_by, has_gpus, needs_a_gpu, settles
from .part_order import in_script_order

DEFAULT_JOB_NAME = "sluice"

_LEARNER_CPUS = 2
_SERVER_CPUS = 2
_SERVER_HEADROOM_BYTES = 1e9
_MEBIBYTE = 2**20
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
        default_options: Options for each part in which nothing else decides the same thing.
    """

    job_name: str | None = None
    spread: bool = False
    shards: int = 1
    cpus: int | None = None
    gpus: int | None = None
    memory: str | None = None
    time: str | None = None
    partition: str | None = None
    extra_options: Sequence[ExtraOption] = ()
    default_options: Options = dataclasses.field(default_factory=dict)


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

    The parts are in the order in which the script must have them. `extra_options` override those
    that Sluice derives, and both override `default_options`.

    Raises `ConfigError` if a job on one node is asked for what only a spread one can have.
    """
    _check_one_node_job(request)
    own = _own_options(request, task)
    parts = {role: _merge(request, role, own[role], for_gpus=True) for role in own}
    # If no part has GPUs, all keep the options that need them, and sbatch gives its verdict.
    if any(map(has_gpus, parts.values())):
        for role in own:
            parts[role] = _merge(request, role, own[role], for_gpus=has_gpus(parts[role]))
    return in_script_order(parts)


def _check_one_node_job(request: JobRequest) -> None:
    """Refuses shards and options for one role, unless the job is spread over nodes."""
    if request.spread:
        return
    if request.shards > 1:
        raise ConfigError("--shards spreads a run over nodes. Add --listen=all, or drop it.")
    for extra in request.extra_options:
        if extra.role is not None:
            raise ConfigError(
                f"On one node the roles share their options. Drop `{extra.role}:` in --sbatch."
            )


def _own_options(request: JobRequest, task: Task) -> dict[str, Options]:
    """Returns, by role, the options that Sluice derives from the config and its own flags."""
    actor_count = task.config.actors.count
    parts = {"learner": _learner_options(request, actor_count)}
    if request.spread:
        parts["server"] = _server_options(request.shards, task)
        parts["actor"] = {"ntasks": str(actor_count), "cpus-per-task": "1"}
    for options in parts.values():
        if request.job_name:
            options["job-name"] = request.job_name
        if request.time:
            options["time"] = request.time
        if request.partition:
            options["partition"] = request.partition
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
    replay_bytes = server_memory.estimate_bytes(task, must_fit_here=False)
    bytes_per_cpu = (replay_bytes + _SERVER_HEADROOM_BYTES) / _SERVER_CPUS
    return {
        "ntasks": str(shards),
        "cpus-per-task": str(_SERVER_CPUS),
        "mem-per-cpu": f"{math.ceil(bytes_per_cpu / _MEBIBYTE)}M",
    }


def _merge(request: JobRequest, role: str, own: Options, *, for_gpus: bool) -> Options:
    """Returns all the options of one role. Of two extra ones that clash, the later counts.

    An option that is given for all roles and needs a GPU is left out, unless `for_gpus` is set.
    """

    def suits(name: str) -> bool:
        return for_gpus or not needs_a_gpu(name)

    defaults: Options = {"job-name": DEFAULT_JOB_NAME}
    defaults |= {name: value for name, value in request.default_options.items() if suits(name)}
    extras: Options = {}
    for extra in request.extra_options:
        if extra.role == role or (extra.role is None and suits(extra.name)):
            for name in excluded_by(extra.name):
                extras.pop(name, None)
            extras[extra.name] = extra.value
    return _override(defaults, _override(own, extras))


def _override(weaker: Options, stronger: Options) -> Options:
    """Returns `stronger`, and those of `weaker` that decide something else."""
    kept = {name: value for name, value in weaker.items() if not settles(stronger, name, value)}
    return kept | stronger
