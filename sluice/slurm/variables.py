"""The environment variables that sbatch and srun read as options, and which to keep from them."""

import re
from collections.abc import Mapping

from .options import Options

# sbatch lets these override a script's options, in every part of a job alike.
_OPTION_OF_VARIABLE = {
    "SBATCH_ACCOUNT": "account",
    "SBATCH_CLUSTERS": "clusters",
    "SBATCH_CONSTRAINT": "constraint",
    "SBATCH_CORE_SPEC": "core-spec",
    "SBATCH_CPUS_PER_GPU": "cpus-per-gpu",
    "SBATCH_DISTRIBUTION": "distribution",
    "SBATCH_ERROR": "error",
    "SBATCH_EXPORT": "export",
    "SBATCH_GPUS": "gpus",
    "SBATCH_GPUS_PER_NODE": "gpus-per-node",
    "SBATCH_GPUS_PER_TASK": "gpus-per-task",
    "SBATCH_GRES": "gres",
    "SBATCH_HINT": "hint",
    "SBATCH_JOB_NAME": "job-name",
    "SBATCH_MEM_PER_CPU": "mem-per-cpu",
    "SBATCH_MEM_PER_GPU": "mem-per-gpu",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_OUTPUT": "output",
    "SBATCH_PARTITION": "partition",
    "SBATCH_QOS": "qos",
    "SBATCH_RESERVATION": "reservation",
    "SBATCH_SIGNAL": "signal",
    "SBATCH_THREAD_SPEC": "thread-spec",
    "SBATCH_THREADS_PER_CORE": "threads-per-core",
    "SBATCH_TIMELIMIT": "time",
    "SBATCH_WCKEY": "wckey",
}

# Slurm sets these to describe a job or a step, and srun reads them back as its options.
_RESOURCES = re.compile(
    r"(SLURM|SRUN)_(CPU_BIND|CPUS_PER_|DIST|GPU|GRES|MEM_|NTASKS_PER_|THREADS_PER_CORE|TRES_).*"
)
# These would label or divert the lines in which the servers' tasks give their addresses.
_STREAMS = re.compile(r"SLURM_(LABELIO|STD(IN|OUT|ERR)MODE)")
_OF_ONE_PART = re.compile(r"SLURM_.*_(HET|PACK)_GROUP_[0-9]+")
_MEMORY = re.compile(r"SLURM_MEM_PER_.*")


def default_options(environment: Mapping[str, str]) -> Options:
    """Returns the options that the user's or the site's `SBATCH_*` variables stand for."""
    return {
        option: environment[variable]
        for variable, option in _OPTION_OF_VARIABLE.items()
        if environment.get(variable)
    }


def for_sbatch(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment in which to submit a script that has the `default_options` in it.

    A job inherits this environment. So one that is submitted from inside another job must not be
    given the variables that describe the other.
    """
    inside_a_job = "SLURM_JOB_ID" in environment

    def is_kept(name: str) -> bool:
        describes_a_job = _RESOURCES.fullmatch(name) or _OF_ONE_PART.fullmatch(name)
        if inside_a_job and describes_a_job:
            return False
        return name not in _OPTION_OF_VARIABLE

    return {name: value for name, value in environment.items() if is_kept(name)}


def for_srun(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment in which a batch step starts the step of one part of its job.

    srun applies a variable with no part's number in its name to every part, though it describes
    only the first, or a job that submitted this one. No variable for memory is kept at all: a step
    that asks for none has all the memory of its part, however that is counted.
    """

    def is_kept(name: str) -> bool:
        if _MEMORY.fullmatch(name) or _STREAMS.fullmatch(name):
            return False
        return bool(_OF_ONE_PART.fullmatch(name)) or not _RESOURCES.fullmatch(name)

    return {name: value for name, value in environment.items() if is_kept(name)}
