"""Saves and restores an algorithm's checkpoints, and exports its policy for use elsewhere."""
