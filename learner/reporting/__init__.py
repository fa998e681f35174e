"""What a run reports about itself: its metrics, and the evaluations of its checkpoints."""
