"""The order of a job's parts in its script, which matters because sbatch carries options on.

A few options hold for every later part that does not give its own value, and nothing unsets them.
"""

from .options import Options

# Those of the carried options that decide what a part is given, or who pays for it.
_CARRIED = {"mem", "account", "qos", "reservation", "time", "time-min", "exclude", "prefer"}


def in_script_order(parts: dict[str, Options]) -> dict[str, Options]:
    """Returns the parts, with those that have carried options moved towards the end.

    Those with `--mem` always come last, since sbatch refuses a `--mem-per-cpu` after that.
    """

    def rank(role: str) -> tuple[bool, int]:
        options = parts[role]
        return "mem" in options, len(_CARRIED & options.keys())

    return {role: parts[role] for role in sorted(parts, key=rank)}


def carry_over_warnings(parts: dict[str, Options]) -> list[str]:
    """Returns a warning for each option that a role would get only from the part before its own."""
    warnings = []
    carried: set[str] = set()
    for role, options in parts.items():
        for name in sorted(carried - options.keys()):
            warnings.append(
                f"sbatch will give the {role} another role's --{name}. "
                f"To avoid that, add --sbatch={role}:--{name}=VALUE."
            )
        carried |= _CARRIED & options.keys()
    return warnings
