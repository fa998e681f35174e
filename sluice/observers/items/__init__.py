"""The write path of `FlushingObserver`, which makes a Reverb item of every window of steps.

A row is one time step of one environment, and a window is a sequence of consecutive rows. A step
passes through these modules in order:

1. `writer` takes it from the caller. It has `steps` check and copy it, and asks `flush_rule`
   whether to flush.
2. `worker` takes it over in a thread of its own, and drives the other parts.
3. `buffer` hands each environment's row to its episode's `windows`.
4. `batch` turns the complete windows into one request.
5. `sender` sends the request until the server confirms it.
"""
