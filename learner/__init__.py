"""The learner: the process that trains an agent on replay, and sends its policy to the actors.

To follow a batch to a gradient, read `run.py`, then `loops/on_policy.py` or `loops/off_policy.py`,
and then an algorithm in `algorithms/`.
"""
