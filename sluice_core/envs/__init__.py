"""Makes and wraps Gymnasium environments as a config says.

Start with `environments.py`, which makes one, and then `task.py`, which checks it against the
agent. `registered.py` calls Gymnasium, `vector/` is for native vector environments, and
`info_metrics.py` reads `info`. The other files are the wrappers and the randomization.
"""
