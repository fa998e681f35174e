"""Runs actors as `python -m actors`."""

import sys

from sluice_core.processes import cli

from .command import COMMAND

cli.main("python -m actors", COMMAND, sys.argv[1:])
