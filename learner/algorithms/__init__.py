"""How each algorithm trains.

The module named like an `agent.type` has that algorithm's trainer, as `TRAINER`. `registry` finds
it by that name, and `learner/trainer.py` says what it must offer. The algorithm's config keys and
needs are declared in the module of the same name in `sluice_core/algorithms`.
"""
