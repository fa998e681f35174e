"""Runs the batch step of a Slurm job, as `python -m sluice.slurm_job`.

With `train` as its first argument it is `sluice train`, for a job on one node. Otherwise it runs a
job that is spread over nodes. Batch scripts that users have saved name this module, so it cannot
move into `sluice.slurm`.
"""

import sys

from sluice_core.processes import cli

from .shadowing import unshadowed
from .slurm.preemption import outlasting_grace_time


def _main(arguments: list[str]) -> None:
    if arguments[:1] == ["train"]:
        arguments = arguments[1:]
        with unshadowed():
            from .commands.train import COMMAND
    else:
        from .slurm.job import COMMAND
    cli.main("python -m sluice.slurm_job", outlasting_grace_time(COMMAND), arguments)


if __name__ == "__main__":
    _main(sys.argv[1:])
