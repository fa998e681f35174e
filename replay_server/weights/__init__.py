"""Keeps the latest version of each named set of weights, for the client's `Weights`.

`service.py` runs one thread, which takes clients' requests and owns all the other parts:

- `uploads.py` writes the pieces of a nest to a file as they arrive.
- `versions.py` gives the nest its version, and recognizes one that was sent twice.
- `folder.py` keeps the files, whose format is in `files.py`.
- `slots.py` puts weights into the Reverb tables from which clients fetch, as `slot_plan.py` says.
"""
