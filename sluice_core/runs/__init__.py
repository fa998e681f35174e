"""Reads and writes what a run keeps on disk: its folder, checkpoints and exported policies.

Start with `run_folder.py`, which names the folder's parts, and then `checkpoints.py`. `storage.py`
has the writes that survive a crash.
"""
