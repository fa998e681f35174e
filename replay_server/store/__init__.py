"""Holds a buffer's blocks where readers can sample them.

A block is a run of one environment's rows. Ingest hands blocks to a `Store` (`interface.py`), and
does not know which kind it has. The one kind is `MemoryStore` (`memory_store.py`), which keeps
them in Reverb's tables with the help of:

- `ledger.py`, which decides which blocks to evict;
- `block_priorities.py`, which keeps their priorities across restarts;
- `memory.py`, which checks that they will fit.

Another kind, such as a store on disk, is a module here with a class that has the members of
`Store`. `Server._start_ingest` in `server.py` is where a store is chosen.
"""
