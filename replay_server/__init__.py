"""The replay server, which receives rows from writers and holds them for readers to sample.

`entry.py` turns a config into a `ReplaySpec`. Everything else knows only that spec, and so nothing
of agents or of how an environment is made. `server.py` puts the parts together, and
`buffer_service.py` those of each buffer:

- `ingest/` takes each writer's message through its stages, and publishes the server's state.
- `store/` holds the blocks that ingest makes.
- `priorities/` keeps a priority for each step of a prioritized buffer.
- `durability/` saves to disk and restores from it.
- `weights/` keeps the named weights that clients publish.
- `backend/` runs Reverb.
"""
