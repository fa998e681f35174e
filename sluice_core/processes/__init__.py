"""What every Sluice process needs: flags, signals, and the supervision of child processes.

`cli.py` runs a command as a process. `children.py` runs one process under another.
"""
