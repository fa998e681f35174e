"""Saves and restores an algorithm's checkpoints, and exports its policy for use elsewhere.

Start with `state.py` for checkpoints, and with `export.py` for exports.
"""
