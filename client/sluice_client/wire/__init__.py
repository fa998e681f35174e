"""The formats of all that crosses the network, as plain data with no I/O.

A row is one time step of one environment. A writer sends rows in messages, and the server cuts them
into blocks, which readers fetch. The server and the learner also publish records of their state.
"""
