"""What a run reports about itself: its metrics, and the evaluations of its checkpoints.

Start with `metrics.py`, which writes the logs. `evaluator.py` runs the evaluations.
"""
