"""Makes and wraps Gymnasium environments as a config says.

Start with `environments.py`, which makes one, and then `task.py`, which checks it against the
agent. The other files are the wrappers and the randomization that the first applies.
"""
