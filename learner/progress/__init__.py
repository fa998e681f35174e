"""How far a run has come: its counters, training curve and curriculum."""
