"""Runs the `sluice` command as `python -m sluice`."""

from .command import main

main()
