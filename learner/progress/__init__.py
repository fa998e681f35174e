"""How far a run has come: its counters, training curve and curriculum.

Start with `counters.py`, whose `Progress` the other modules read and advance. For the training
curve, go on to `curve.py`.
"""
