"""Runs a replay server as `python -m replay_server`."""

import sys

from sluice_core.processes import cli

from .command import COMMAND

cli.main("python -m replay_server", COMMAND, sys.argv[1:])
