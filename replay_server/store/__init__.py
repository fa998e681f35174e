"""Holds a buffer's blocks where readers can sample them.

A block is a run of rows (time steps of one environment). Ingest hands blocks to a `Store`
(`interface.py`), and does not know which kind it has. Readers never call a store: they sample
Reverb's `training_table`, so every kind of store must keep that table filled.

The one kind is `MemoryStore` (`memory_store.py`), which keeps all its blocks in Reverb's tables
with the help of:

- `ledger.py`, which decides which blocks to evict;
- `block_requests.py`, which compresses them for Reverb;
- `newest_blocks.py`, which decides which also belong in the table of the newest steps;
- `read_positions.py`, which keeps the normalization table from repeating itself after a restart;
- `sizing.py`, which sizes them and checks that they will fit;
- `budget.py`, which limits the memory that they, and the rows that wait for them, may take.

Another kind, such as a store on disk, is a module here with a class that has the members of
`Store`. The two functions in `choice.py` are where a store is chosen.
"""
