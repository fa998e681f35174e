"""The checks that `sluice doctor` makes. Each module's `examine` gives its findings."""
