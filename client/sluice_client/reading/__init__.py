"""Reads shuffled batches of windows from the blocks in a server's table.

A block is a run of one environment's rows (time steps), stored as one Reverb item. A window is a
sequence of rows that a reader takes from a block. The data passes through these modules in order:

1. `block_sources` chooses blocks and fetches them. A new way to sample blocks goes there.
2. `decoding` turns them into NumPy columns.
3. `sample_pool` shuffles their windows into batches. A new way to choose windows goes there.
4. A `WindowExtractor`, such as the one in `trajectories`, gives each window its fields.

`window_reader` joins those steps. `sequence_reader` adds connecting, waiting and priorities.
"""
