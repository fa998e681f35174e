"""Fits the public classes into the user's process, which may fork, and may end without closing.

`exit_hook.py` closes what is still open at the end. `forks.py` tells objects that a forked child
has inherited them.
"""
