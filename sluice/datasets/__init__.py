"""Replay to and from Minari and NumPy datasets."""
