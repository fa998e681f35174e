"""Runs a learner as `python -m learner`."""

import sys

from sluice_core.processes import cli

from .command import COMMAND

cli.main("python -m learner", COMMAND, sys.argv[1:])
