"""Checkpoints, and policies exported for use elsewhere."""
