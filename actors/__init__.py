"""Actors: the processes that step environments with the learner's policy and write the rows.

A row is one time step of one environment. `Actor._act_and_write` in `actor` is the main loop. It
gets the policy from `learner_feed`, calls `env.step` through `env_batch` and `stepping/`, and hands
the rows to `sluice_client.writing.row_writer`, which sends them to the replay server.
"""
