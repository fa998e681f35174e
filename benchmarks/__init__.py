"""Measures Sluice, mostly beside other tools. docs/performance.md has the commands and results."""
