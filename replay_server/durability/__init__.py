"""Saves a server's replay to disk, and restores it.

A buffer is saved as a journal, which is the log of its writers' messages (`journal.py`). The
older rows of a buffer on disk move from there to an archive of blocks (`archive.py`). Plain Reverb
tables are saved as snapshots (`snapshots.py`). `identity.py` ties a folder to one run.
"""
