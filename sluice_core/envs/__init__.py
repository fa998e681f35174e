"""Makes and wraps Gymnasium environments as a config says.

Start with `environments.py`, which makes one, and then `task.py`, which checks it against the
agent. `registered.py` calls Gymnasium, `vector/` is for native vector environments, and
`info_metrics.py` reads `info`. `goals.py` takes from a goal environment what hindsight needs, and
`hover.py` is a small such environment. The other files are the wrappers and the randomization.
"""
