"""The two ways in which an `EnvBatch` steps its environments, and what they share.

`single_envs.py` calls each environment in turn, and `vector_envs.py` makes one call for them all.
Both fill in the arrays of `rows.py`, and report to `faults.py` when an environment fails.
"""
