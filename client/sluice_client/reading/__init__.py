"""Reads shuffled batches of windows from the blocks in a server's table.

A block is a run of one environment's rows (time steps), stored as one Reverb item. A window is a
sequence of rows that a reader takes from a block. The data passes through these modules in order:

1. `block_samplers` chooses blocks and fetches them, once `watched_table` has checked their server.
2. `decoding` turns them into NumPy columns.
3. `sample_pool` shuffles their windows into batches.
4. A `WindowExtractor`, as in `row_sequences` or `trajectories`, gives each window its fields.

`window_reader` joins those steps. `sequence_reader` adds connecting, waiting and priorities,
and makes its network calls in a `call_thread`, where Ctrl-C cannot reach them.
`hosted_reader` keeps one through a fork, and `row_batches` makes a user's nest of its columns.
For a user's on-policy learner, `rollout_reader` takes the place of the pool and `window_reader`.

A new way to choose blocks is a `BlockSampler`, and a new way to choose windows is a change to
`SamplePool`. For a user's reader, one of the `plans` makes both. For Sluice's off-policy learner,
`WindowReader.for_table` does. The on-policy learner, and so PPO, uses neither: it takes whole
rollouts with `Connection.fetcher`.

For flow control, `allowance` keeps a reader to a ratio, and `warm_up`, `repeats` and
`queue_sampler` are samplers that wrap another.

Within one server, the Reverb table's own sampler decides the odds of each block. The server
chooses that in `replay_server/backend/tables.py`.
"""
