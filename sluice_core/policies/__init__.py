"""Runs a trained policy outside the learner, as actors and evaluations do.

Start with `policy.py`, the interface. `graph_policy.py` implements it for Sluice's own algorithms,
and `user_agent.py` for a user's TF-Agents agent.
"""
