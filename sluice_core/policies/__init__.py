"""Runs a trained policy outside the learner, as actors and evaluations do."""
