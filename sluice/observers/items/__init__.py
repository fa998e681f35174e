"""The write path of `FlushingObserver`, which makes a Reverb item of every window of steps.

A row is one time step of one environment, and a window is a sequence of consecutive rows. A step
passes through these modules in order:

1. `writer` takes it from the caller, and drives the other parts.
2. `buffer` hands each environment's row to its episode's `windows`, and says when to flush.
3. `batch` turns the complete windows into one request.
4. `sender` sends the request until the server confirms it.
"""
