"""Reads batches of windows from the blocks in a server's table.

A block is a run of one environment's rows (time steps), stored as one Reverb item. A window is a
sequence of rows that a reader takes from a block. A reader combines three parts:

1. A `WindowExtractor`, as in `row_sequences` or `trajectories`, says where windows start in a block
   and gives each its fields. For a `Reader`, `row_recipe` makes one of `row_sequences` or
   `whole_episodes`, and `transformed` wraps that with `frame_stacks` and `relabelling`.
2. A `WindowSource` fetches blocks, once `watched_table` has checked their server, and chooses among
   their windows. There are two:
   - `random_windows` samples. It has `fetch_sizes` say how many blocks, `block_drawer` get them,
     one of the `distributions` weigh their windows, and `weighted_draws` choose. With priorities,
     `extra_draws` enlarges a `fetch` that is worth too little, and `mean_mass` scales the weights.
   - `every_window` reads each window once. It gets its blocks from `block_samplers`, which
     `repeats` and `queue_sampler` wrap for a queue.
3. `sample_pool` copies the chosen windows into batches, until they expire.

`window_reader` joins those, and one of the `plans` picks them for a user's reader.
`sequence_reader` adds connecting, waiting, a ratio's `allowance` and the `priority_client`, and
makes its network calls in a `call_thread`, where Ctrl-C cannot reach them. `hosted_reader` keeps
one through a fork. `buffer_reader` makes a user's nest of its columns, and `mix` joins several.

For a user's on-policy learner, `rollout_reader` takes the place of the pool and `window_reader`.
Sluice's own takes whole rollouts with `Connection.fetcher`.
"""
