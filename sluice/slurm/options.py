"""sbatch's options, and which of them cannot stand together."""

# sbatch's long options, by name without the dashes. None is for an option that takes no value.
Options = dict[str, str | None]

# Slurm takes at most one option from each of these sets.
_EXCLUSIVE_SETS = (
    {"mem", "mem-per-cpu", "mem-per-gpu"},
    {"cpus-per-task", "cpus-per-gpu"},
    {"core-spec", "thread-spec"},
    {"ntasks-per-gpu", "ntasks-per-node"},
    {"ntasks-per-gpu", "gpus-per-task"},
    {"ntasks-per-gpu", "gpus-per-socket"},
)
_GPU_COUNTS = {"gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"}
_NEED_A_GPU = {"mem-per-gpu", "cpus-per-gpu", "ntasks-per-gpu", "gpu-bind", "gpu-freq"}


def excluded_by(name: str) -> set[str]:
    """Returns the options that a part of a job cannot have beside this one, itself included."""
    excluded = {name}
    for names in _EXCLUSIVE_SETS:
        if name in names:
            excluded |= names
    return excluded


def counts_gpus(name: str, value: str | None) -> bool:
    """Returns whether this option says how many GPUs are wanted."""
    if name == "gres":
        resources = (value or "").split(",")
        return any("gpu" in resource.split(":") for resource in resources)
    return name in _GPU_COUNTS


def has_gpus(options: Options) -> bool:
    """Returns whether a part of a job with these options asks for a GPU."""
    return any(counts_gpus(name, value) for name, value in options.items())


def settles(options: Options, name: str, value: str | None) -> bool:
    """Returns whether `options` already decide what this further option would."""
    if excluded_by(name) & options.keys():
        return True
    return counts_gpus(name, value) and has_gpus(options)


def needs_a_gpu(name: str) -> bool:
    """Returns whether this option has a meaning only in a part of a job that has GPUs."""
    return name in _NEED_A_GPU
