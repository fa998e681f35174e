"""Keeps a priority for each step of a prioritized buffer.

Reverb draws blocks (runs of rows, which are time steps of one environment), and has one priority
for each. The server sets that to the sum of the block's steps' priorities. A reader then asks for
those, and draws steps from its blocks by them.

- `matrix.py` holds the priorities of each block's rows, and sums them.
- `step_priorities.py` decides what a new step gets, and lets two threads share the matrix.
- `service.py` is the thread that takes readers' updates and questions, and tells Reverb the sums.
- `saved.py` keeps the priorities across restarts.
- `archived.py` gives them to all the blocks of a buffer on disk at once, at a start.
"""
