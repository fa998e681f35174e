"""A whole training run on one machine, which is what `sluice train` does."""
