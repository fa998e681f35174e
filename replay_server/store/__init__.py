"""Holds a buffer's blocks where readers can sample them.

A block is a run of rows (time steps of one environment). Ingest hands blocks to a `Store`
(`interface.py`), and does not know which kind it has. Readers never call a store: they sample the
buffer's Reverb table, so every kind of store must keep that table filled. `choice.py` chooses the
kind, `sizing.py` sizes the blocks and checks that they will fit, `budget.py` limits their memory,
and `block_requests.py` compresses them.

`MemoryStore` (`memory_store.py`) keeps all its blocks in Reverb's tables, with the help of:

- `ledger.py`, which decides which blocks to evict;
- `newest_blocks.py`, which decides which also belong in the table of the newest steps;
- `read_positions.py`, which keeps the normalization table from repeating itself after a restart.

`QueueStore` (`queue_store.py`) wraps one, and saves how far it has been read (`queue_position.py`).

`DiskStore` (`disk_store.py`) keeps its blocks in the journal's archive, with the help of:

- `catalog.py`, which lists them, and chooses which to draw and to evict;
- `disk_draws.py` and `draw_requests.py`, which read the drawn ones and prepare them for Reverb;
- `feeder.py`, which sends those to the table as readers empty it.
"""
