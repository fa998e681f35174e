"""The training loops, which feed an algorithm from replay and keep the actors in step with it.

On-policy, `on_policy.py` has the loop, and `rollout.py` puts the fetched rows in order.

Off-policy, `off_policy.py` has the loop. Its batches come from `rounds.py`, `transitions.py` makes
their examples, and `pacing.py` decides when to update and how far the actors may go.
`sampler_factory.py` chooses where the examples are drawn: a `buffer_sampler.py` reads one buffer,
`hindsight.py` changes its transitions' goals, and `mixed_sampler.py` adds demonstrations.
"""
