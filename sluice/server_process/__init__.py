"""The child process in which a `ReplayServer` runs, so that the user's process is free to fork.

`handle.py` starts and stops it from the user's process, and `__main__.py` is its program. The two
exchange the `messages.py` over a socket. `departures.py` lets a new server wait for one whose
script has died.
"""
