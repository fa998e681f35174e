"""The client side of Sluice, which writes experience to a replay server and reads it back.

- `wire` has the formats of all that crosses the network.
- `network` makes the requests.
- `writing` sends rows (time steps) to a server.
- `reading` gets batches of sequences from it.

It imports nothing else of Sluice, and no learning framework. Nothing here is public yet.
"""
