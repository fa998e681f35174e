"""Runs the batch step of a Slurm job that is spread over nodes, as `python -m sluice.slurm_job`.

Batch scripts that users have saved name this module, so it cannot move into `sluice.slurm`.
"""

import sys

from sluice_core.processes import cli

from .slurm.job import COMMAND

if __name__ == "__main__":
    cli.main("python -m sluice.slurm_job", COMMAND, sys.argv[1:])
